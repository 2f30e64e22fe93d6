package kafkaapi

var groupAPIs = []api{
	control(0, 6, largeRequestBytes, (*Server).findCoordinator),
	control(0, 9, largeRequestBytes, (*Server).joinGroup).parking(),
	control(0, 5, largeRequestBytes, (*Server).syncGroup).parking(),
	control(0, 4, smallRequestBytes, (*Server).heartbeat),
	control(0, 5, largeRequestBytes, (*Server).leaveGroup),
	control(2, 10, largeRequestBytes, (*Server).offsetCommit),
	control(1, 10, largeRequestBytes, (*Server).offsetFetch).widening(),
	control(0, 5, smallRequestBytes, (*Server).listGroups).widening(),
	control(0, 6, largeRequestBytes, (*Server).describeGroups).widening(),
	control(0, 1, largeRequestBytes, (*Server).consumerGroupHeartbeat),
	control(0, 1, largeRequestBytes, (*Server).consumerGroupDescribe).widening(),
	control(0, 3, largeRequestBytes, (*Server).deleteGroups),
	control(0, 0, largeRequestBytes, (*Server).offsetDelete),
}

// distinct drops repeated names, in place, so that a short request cannot ask
// for the same long answer again and again.
func distinct(names []string) []string {
	seen := map[string]bool{}
	kept := names[:0]
	for _, name := range names {
		if !seen[name] {
			seen[name] = true
			kept = append(kept, name)
		}
	}
	return kept
}
