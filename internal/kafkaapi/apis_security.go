package kafkaapi

var securityAPIs = []api{
	control(0, 1, smallRequestBytes, (*Server).saslHandshake),
	control(0, 2, smallRequestBytes, (*Server).saslAuthenticate).parking(),
	control(0, 0, largeRequestBytes, (*Server).describeUserSCRAMCredentials).widening(),
	control(0, 0, largeRequestBytes, (*Server).alterUserSCRAMCredentials).changing(),
	control(1, 3, smallRequestBytes, (*Server).describeACLs).widening(),
	control(1, 3, largeRequestBytes, (*Server).createACLs).changing(),
	control(1, 3, largeRequestBytes, (*Server).deleteACLs).changing(),
	control(0, 1, smallRequestBytes, (*Server).describeClientQuotas).widening(),
	control(0, 1, largeRequestBytes, (*Server).alterClientQuotas).changing(),
}
