package agent

import (
	"bytes"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"sagent/agent/internal/limits"
)

func TestPrometheusReadsTheMetrics(t *testing.T) {
	const oddName = "CORP\\josé \"b\"\n\u202e"
	now := time.Now()
	f := figures{
		Status: Status{
			Children:   []ChildStatus{{Name: "sshd", State: "backoff", Restarts: 3}},
			Controller: ControllerStatus{State: "refused"},
			Jail:       &JailStatus{Mounts: []MountStatus{{Mounted: true}, {}}},
			Limits:     &LimitsStatus{},
			Sessions:   []SessionStatus{{User: oddName}, {User: oddName}, {User: "\xff"}},
		},
		own:      footprint{liveHeap: 500000, goroutines: 20},
		keySince: now.Add(-time.Hour), configFetched: now.Add(-time.Minute),
		named: true, oomKills: new(int64(5)),
		users: []userFigures{{oddName, limits.Usage{UID: 1000, Memory: 1 << 40, OOMKills: 2, Counted: true}}},
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(f.render(now)))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]float64{
		"sagent_child_up": 0, "sagent_child_restarts_total": 3, "sagent_controller_up": 0, "sagent_key_age_seconds": 3600,
		"sagent_config_age_seconds": 60, "sagent_jail_missing_mounts": 1, "sagent_sessions": 3, "sagent_user_sessions": 2,
		"sagent_user_limits_enforced": 1, "sagent_user_memory_bytes": 1 << 40, "sagent_user_oom_kills_total": 2,
		"sagent_heap_live_bytes": 500000, "sagent_goroutines": 20, "sagent_users": 2, "sagent_users_oom_kills_total": 5,
	} {
		samples := families[name].GetMetric()
		if len(samples) == 0 || samples[0].GetGauge().GetValue()+samples[0].GetCounter().GetValue() != want {
			t.Errorf("%s is %v, want %v", name, samples, want)
		}
	}
	if got := families["sagent_user_sessions"].GetMetric()[0].GetLabel()[0].GetValue(); got != `CORP\josé "b"??` {
		t.Errorf("the name came back as %q", got)
	}
}

func TestMetricsNameNobodyByDefault(t *testing.T) {
	f := figures{
		Status: Status{Sessions: []SessionStatus{{User: "alice", UID: 4242}, {User: "alice", UID: 4242}}},
		users:  []userFigures{{"alice", limits.Usage{UID: 4242, Memory: 300, Counted: true}}, {"bob", limits.Usage{UID: 4243, Memory: 100}}},
	}
	page := f.render(time.Now())
	for _, secret := range []string{"alice", "bob", "4242", "user=", "uid="} {
		if bytes.Contains(page, []byte(secret)) {
			t.Errorf("the metrics have %q:\n%s", secret, page)
		}
	}
	for _, total := range []string{"sagent_sessions 2", "sagent_users 1", "sagent_users_memory_bytes 400", "sagent_users_memory_max_bytes 300"} {
		if !bytes.Contains(page, []byte("\n"+total+"\n")) {
			t.Errorf("the metrics lack %q:\n%s", total, page)
		}
	}
}
