package kafkaapi

var groupAPIs = []api{}
