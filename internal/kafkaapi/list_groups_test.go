package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestListGroupsFiltersByStateAndTypeIgnoringCase(t *testing.T) {
	forGroupVersions(t, brokertest.Start(t), 0, 5, func(g *wireGroup, version int16) {
		g.stablePair(9)
		listed := func(states, types []string) string {
			var response *kmsg.ListGroupsResponse
			brokertest.Eventually(g.t, "every partition has loaded", func() bool {
				response = brokertest.Do[*kmsg.ListGroupsResponse](g.conn, &kmsg.ListGroupsRequest{Version: version, StatesFilter: states, TypesFilter: types})
				return errcode.Code(response.ErrorCode) == errcode.None
			})
			for _, group := range response.Groups {
				if group.Group == g.id {
					return group.ProtocolType + "|" + group.GroupState + "|" + group.GroupType
				}
			}
			return "absent"
		}
		entry := []string{"test||", "test|Stable|", "test|Stable|classic"}[max(version-3, 0)]
		g.want("no filter", listed(nil, nil), entry)
		if version >= 4 {
			g.want("its state", listed([]string{"Empty", " sTABLE "}, nil), entry)
			g.want("other states", listed([]string{"Empty", "nonsense"}, nil), "absent")
		}
		if version >= 5 {
			g.want("its type", listed(nil, []string{"Classic"}), entry)
			g.want("other types", listed([]string{"Stable"}, []string{"consumer", "nonsense"}), "absent")
		}
	})
}
