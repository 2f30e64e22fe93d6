package kafkaapi

// ApiVersions, versions 0-4. From 3 the client names its software. A version
// that is too new is answered in the layout of version 0.

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var softwarePattern = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (s *Server) apiVersions(_ *caller, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if request.Version >= 3 && (!softwarePattern.MatchString(request.ClientSoftwareName) || !softwarePattern.MatchString(request.ClientSoftwareVersion)) {
		response.ErrorCode = int16(errcode.InvalidRequest)
		return response
	}
	for _, served := range s.apis {
		if served != nil {
			response.ApiKeys = append(response.ApiKeys, served.versions())
		}
	}
	addFeatures(response, request.Version)
	return response
}

func apiVersionsFallback(apiVersions *api) *kmsg.ApiVersionsResponse {
	return &kmsg.ApiVersionsResponse{
		ErrorCode: int16(errcode.UnsupportedVersion),
		ApiKeys:   []kmsg.ApiVersionsResponseApiKey{apiVersions.versions()},
	}
}

func (a *api) versions() kmsg.ApiVersionsResponseApiKey {
	return kmsg.ApiVersionsResponseApiKey{ApiKey: int16(a.key), MinVersion: a.minVersion, MaxVersion: a.maxVersion}
}
