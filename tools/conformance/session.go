package conformance

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const defaultClientID = "conformance"

// step is what is compared: an exchange, or something that a scenario observed.
type step struct {
	name string
	// api is set for a request in a version that the broker should know.
	api             *apiVersion
	request, answer *node
	expected        expectation
	// failure ends the scenario: it could not go on.
	failure error
}

type apiVersion struct {
	key     kmsg.Key
	version int16
}

// session is one run of a scenario against one cluster. The methods that
// return a session change how requests are sent through that copy alone.
type session struct {
	*sessionState
	clientID string
	login    login
	broker   *int32
	version  *int16
	expected expectation
	// unseen keeps exchanges out of the comparison.
	unseen bool
	// hasty takes the first answer even if it asks for a retry.
	hasty bool
}

type sessionState struct {
	ctx     context.Context
	cluster *cluster
	emit    func(step)
	random  *rand.Rand
	mask    *masker
	prefix  string
	// ranges are the versions that requests are drawn from.
	ranges map[kmsg.Key]versionRange
	conns  map[connKey]*conn
	routes map[destination]int32
	// recordMillis is the timestamp of the last record made.
	recordMillis int64
	// strays sends some requests to a wrong broker as well.
	strays bool
}

type connKey struct {
	clientID string
	login    login
	broker   int32
}

func newSession(ctx context.Context, c *cluster, prefix string, emit func(step)) session {
	return session{clientID: defaultClientID, sessionState: &sessionState{
		ctx: ctx, cluster: c, emit: emit, prefix: prefix, mask: newMasker(c, prefix),
		conns: map[connKey]*conn{}, routes: map[destination]int32{},
	}}
}

// abandoned is the panic that ends a scenario early.
type abandoned struct{ error }

func (s session) fail(format string, args ...any) { panic(abandoned{fmt.Errorf(format, args...)}) }

// name returns a topic, group or transactional id that is this session's alone.
func (s session) name(base string) string { return s.prefix + base }

// as sends under another client id, on connections of its own.
func (s session) as(clientID string) session { s.clientID = clientID; return s }

// to overrides the routing.
func (s session) to(broker int32) session { s.broker = &broker; return s }

// at overrides the choice of version.
func (s session) at(version int16) session { s.version = &version; return s }

// once does not retry.
func (s session) once() session { s.hasty = true; return s }

// expecting marks requests whose answers must differ in a listed way.
func (s session) expecting(d *difference) session { s.expected = expectation{d, true}; return s }

// allowing is expecting for a generator, which cannot tell whether they will.
func (s session) allowing(d *difference) session { s.expected = expectation{d, false}; return s }

// aside is for setting up and waiting. Its requests are not compared, and use
// the newest version so that their number does not affect the seeded choices.
func (s session) aside() session {
	return session{sessionState: s.sessionState, clientID: "aside", broker: s.broker, unseen: true}
}

// limit keeps the scenario's later requests of one API to a range of versions.
func (s session) limit(key kmsg.Key, oldest, newest int16) {
	s.ranges[key] = s.rangeOf(key).within(versionRange{oldest, newest})
}

// since keeps them to a version and those after it.
func (s session) since(key kmsg.Key, oldest int16) { s.limit(key, oldest, math.MaxInt16) }

func (s session) rangeOf(key kmsg.Key) versionRange {
	r, served := s.ranges[key]
	if !served || r.min > r.max {
		s.fail("the two clusters share no version of %s that the scenario can use", key.Name())
	}
	return r
}

// versions holds an API to each of its versions in turn.
func (s session) versions(key kmsg.Key) iter.Seq[int16] {
	return func(yield func(int16) bool) {
		all := s.rangeOf(key)
		defer func() { s.ranges[key] = all }()
		for version := all.min; version <= all.max; version++ {
			if s.ranges[key] = (versionRange{version, version}); !yield(version) {
				return
			}
		}
	}
}

func (s session) chooseVersion(key kmsg.Key) int16 {
	if s.version != nil {
		return *s.version
	}
	if r, served := s.cluster.ranges[key]; s.unseen && served {
		return min(r.max, key.Request().MaxVersion())
	}
	r := s.rangeOf(key)
	return r.min + int16(s.random.IntN(int(r.max-r.min)+1))
}

func (s session) connect(broker int32) *conn {
	key := connKey{s.clientID, s.login, broker}
	if c := s.conns[key]; c == nil || c.closed {
		c, err := dial(s.ctx, s.cluster.addr(broker, s.login.listener))
		if err != nil {
			s.fail("connect to broker %d: %w", broker, err)
		}
		if s.conns[key] = c; s.login.user != "" {
			s.logIn(broker)
		}
	}
	return s.conns[key]
}

// pending is a request whose answer has not been read.
type pending struct {
	s             session
	conn          *conn
	request       kmsg.Request
	correlationID int32
}

// send chooses a version and writes the request, which carries the fields of
// every version. Answers on one connection must be received in order.
func (s session) send(request kmsg.Request) pending {
	request.SetVersion(s.chooseVersion(kmsg.Key(request.Key())))
	c := s.connect(s.route(request))
	return pending{s, c, request, c.send(s.clientID, request)}
}

// outcome is an answer as it came. A closed connection leaves response empty.
type outcome struct {
	response          kmsg.Response
	closed, canonical bool
}

func (p pending) read() outcome {
	response := p.request.ResponseKind()
	canonical, err := p.conn.receive(p.correlationID, response)
	if err != nil && !errors.Is(err, errClosed) {
		p.s.fail("%s v%d %s: %w", kmsg.NameForKey(p.request.Key()), p.request.GetVersion(), p.s.mask.request(p.request), err)
	}
	return outcome{response, err != nil, canonical}
}

// receive reads and compares the answer.
func (p pending) receive() kmsg.Response { return p.s.compare(p.request, p.read()) }

// do sends a request until the answer is final, compares that, and waits for
// what the request set off.
func (s session) do(request kmsg.Request) kmsg.Response {
	s = s.at(s.chooseVersion(kmsg.Key(request.Key())))
	s.misdirect(request)
	var last outcome
	s.await(kmsg.NameForKey(request.Key())+" gets more than an error to retry", func() bool {
		if needsVerifying(request) {
			s.cluster.verifying.Lock()
			defer s.cluster.verifying.Unlock()
		}
		last = s.send(request).read()
		if s.hasty || !asksForRetry(last.response) {
			return true
		}
		clear(s.routes)
		return false
	})
	s.compare(request, last)
	s.settle(request, last.response)
	return last.response
}

// misdirect now and then sends a request first to a broker that must refuse it.
// A follower would serve a Fetch, with however much it has copied so far.
func (s session) misdirect(request kmsg.Request) {
	to, found := destinationOf(request)
	if !s.strays || s.unseen || s.broker != nil || !found || request.Key() == int16(kmsg.Fetch) || s.random.IntN(10) != 0 {
		return
	}
	if right := s.locate(to); right >= 0 {
		s.to(s.cluster.other(right)).send(request).receive()
	}
}

func needsVerifying(request kmsg.Request) bool {
	produced, ok := request.(*kmsg.ProduceRequest)
	return ok && produced.TransactionID != nil || request.Key() == int16(kmsg.TxnOffsetCommit)
}

// ask is do for a scenario that needs the answer.
func ask[Response kmsg.Response](s session, request kmsg.Request) Response {
	return s.do(request).(Response) //nolint:errcheck // a wrong type is a fault in the scenario
}

func (s session) compare(request kmsg.Request, o outcome) kmsg.Response {
	if s.unseen {
		return o.response
	}
	key := kmsg.Key(request.Key())
	compared := step{name: key.Name(), api: &apiVersion{key, request.GetVersion()}, expected: s.expected, request: s.mask.request(asSent(request))}
	compared.answer = s.maskOutcome(o, listsEverything(request))
	s.emit(compared)
	return o.response
}

func (s session) maskOutcome(o outcome, ownOnly bool) *node {
	if o.closed {
		return &node{value: errClosed.Error()}
	}
	if s.cluster.tamper != nil {
		s.cluster.tamper(o.response)
	}
	if fetched, ok := o.response.(*kmsg.FetchResponse); ok {
		dropIrrelevantAborts(fetched)
	}
	answer := s.mask.answer(o.response, ownOnly)
	if !o.canonical {
		answer.children = append(answer.children, &node{name: "Encoding", value: "irregular"})
	}
	return answer
}

// asSent drops the fields that the request's version lacks.
func asSent(request kmsg.Request) kmsg.Request {
	sent := kmsg.RequestForKey(request.Key())
	sent.SetVersion(request.GetVersion())
	if sent.ReadFrom(request.AppendTo(nil)) != nil {
		return request
	}
	return sent
}

// listsEverything reports whether the request names no topics or users to limit its answer to.
func listsEverything(request kmsg.Request) bool {
	if described, ok := request.(*kmsg.DescribeUserSCRAMCredentialsRequest); ok {
		return len(described.Users) == 0
	}
	topics := reflect.ValueOf(request).Elem().FieldByName("Topics")
	return !topics.IsValid() || topics.Len() == 0
}

// observe compares something that the scenario worked out.
func (s session) observe(what string, value any) {
	s.emit(step{name: what, expected: s.expected, answer: s.mask.answer(value, false)})
}
