package kafkaapi

var adminAPIs = []api{}
