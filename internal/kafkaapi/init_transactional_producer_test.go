package kafkaapi_test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestANewInstanceAbortsAndFencesTheOld(t *testing.T) {
	forTxnVersions(t, func(zombie *wireProducer) {
		zombie.write("doomed")
		p := zombie.twin()
		p.wantCode("init during a transaction", p.initOnce(-1, -1), errcode.ConcurrentTransactions)
		p.restart()
		p.want("producer", []any{p.producerID, p.epoch}, []any{zombie.producerID, zombie.epoch + 2})
		p.wantCommitted(0, "[doomed] stable 2 of 2, aborted from [0]")

		p.wantCode("produce", zombie.produce("late"), errcode.InvalidProducerEpoch)
		p.wantCode("add", zombie.add(0), p.fencedCode())
		p.wantCode("add offsets", zombie.addOffsets(), p.fencedCode())
		p.wantCode("commit offset", zombie.tryCommitOffset(zombie.commitOffsetRequest(1)), errcode.InvalidProducerEpoch)
		p.wantCode("end", zombie.end(true), p.fencedCode())
		for version, want := range map[int16]errcode.Code{3: errcode.InvalidProducerEpoch, 4: errcode.ProducerFenced} {
			zombie.versions.init = version
			p.wantCode("resume", zombie.resume(), want)
		}

		p.write("fresh")
		p.finish(true)
		p.wantCommitted(2, "[fresh] stable 4 of 4, aborted from []")
	})
}

func TestResumingIsIdempotent(t *testing.T) {
	broker := brokertest.Start(t)
	p := newWireProducer(t, broker, brokertest.Topic{}, classicTxn)
	retry, stranger := p.twin(), p.twin()
	p.wantCode("resume", p.resume(), errcode.None)
	p.wantCode("retry", retry.resume(), errcode.None)
	p.want("epochs", []int16{p.epoch, retry.epoch}, []int16{1, 1})
	stranger.producerID += 1 << 40
	p.wantCode("another producer id", stranger.resume(), errcode.ProducerFenced)
}

func TestInitProducerIDChecksItsTransactionalArguments(t *testing.T) {
	broker := brokertest.Start(t)
	p := newWireProducer(t, broker, brokertest.Topic{}, bumpingTxn)
	before := p.transaction()
	for _, p.timeoutMillis = range []int32{-1, 0, 900_001} {
		p.wantCode("timeout", p.initOnce(-1, -1), errcode.InvalidTransactionTimeout)
	}
	p.timeoutMillis = 900_000
	p.wantCode("an id without an epoch", p.initOnce(p.producerID, -1), errcode.InvalidRequest)
	p.want("the transaction", p.transaction(), before)

	empty := brokertest.Do[*kmsg.InitProducerIDResponse](p.conn, &kmsg.InitProducerIDRequest{TransactionalID: new(""), TransactionTimeoutMillis: 1000})
	p.want("an empty id", []any{errcode.Code(empty.ErrorCode), empty.ProducerID, empty.ProducerEpoch}, []any{errcode.InvalidRequest, -1, -1})
}

func TestApiVersionsFinalizesTransactionVersion2(t *testing.T) {
	g := newWireGroup(t, brokertest.Start(t))
	for version, wantSupported := range map[int16][]int16{3: nil, 4: {0, 2}} {
		response := brokertest.Do[*kmsg.ApiVersionsResponse](g.conn, &kmsg.ApiVersionsRequest{Version: version, ClientSoftwareName: "a", ClientSoftwareVersion: "1"})
		var supported, finalized []int16
		for _, feature := range response.SupportedFeatures {
			if feature.Name == "transaction.version" {
				supported = []int16{feature.MinVersion, feature.MaxVersion}
			}
		}
		for _, feature := range response.FinalizedFeatures {
			if feature.Name == "transaction.version" {
				finalized = []int16{feature.MinVersionLevel, feature.MaxVersionLevel}
			}
		}
		g.want("levels", []any{supported, finalized, response.FinalizedFeaturesEpoch >= 0}, []any{wantSupported, []int16{2, 2}, true})
	}
}
