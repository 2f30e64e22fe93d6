package kafkaapi

import "github.com/twmb/franz-go/pkg/kmsg"

// features are the protocol generations that clients choose by. Each is
// finalized at its highest level, and none can be changed.
var features = []struct {
	name  string
	level int16
}{
	{"group.version", 1},       // KIP-848
	{"transaction.version", 2}, // KIP-890
}

// featureMinZeroVersion is the first ApiVersions whose clients accept a supported range that starts at 0.
const featureMinZeroVersion = 4

func addFeatures(response *kmsg.ApiVersionsResponse, version int16) {
	response.FinalizedFeaturesEpoch = 1
	for _, f := range features {
		if version >= featureMinZeroVersion {
			response.SupportedFeatures = append(response.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MaxVersion: f.level})
		}
		response.FinalizedFeatures = append(response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
	}
}
