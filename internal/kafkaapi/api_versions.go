package kafkaapi

// ApiVersions, versions 0-5. From 3 the client names its software, and from 5
// it may say which cluster and broker it meant to reach. A version that is too
// new is answered in the layout of version 0.

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

var softwarePattern = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (s *Server) apiVersions(_ *caller, request *kmsg.ApiVersionsRequest) *kmsg.ApiVersionsResponse {
	response := kmsg.NewPtrApiVersionsResponse()
	if code := s.checkClient(request); code != errcode.None {
		response.ErrorCode = int16(code)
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

func (s *Server) checkClient(request *kmsg.ApiVersionsRequest) errcode.Code {
	switch {
	case request.Version >= 3 && (!softwarePattern.MatchString(request.ClientSoftwareName) || !softwarePattern.MatchString(request.ClientSoftwareVersion)),
		(request.ClusterID == nil) != (request.NodeID == -1):
		return errcode.InvalidRequest
	case request.ClusterID != nil && (*request.ClusterID != s.broker.Cluster.Image().ClusterID || request.NodeID != s.broker.Settings.NodeID):
		return errcode.RebootstrapRequired // the address has passed to another broker
	default:
		return errcode.None
	}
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
