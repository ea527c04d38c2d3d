//! A real Prometheus scrapes `monitor` and the example server, on loopback.

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::*;
use crate::watch::{Rig, Running, serving};

struct Prometheus {
    address: String,
    _running: Running,
}

impl Prometheus {
    /// With the rules that vramtrace ships.
    fn start(lab: &Lab, targets: [&str; 2]) -> Self {
        let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let config = json!({
            "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
            "rule_files": [format!("{REPOSITORY}/monitoring/alerts.yml")],
            "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": targets}]}],
        });
        lab.write("prometheus.yml", config.to_string());
        let flags =
            format!("--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address={address}");
        Self {
            _running: Running::start(lab.command(&format!("exec prometheus {flags} 2> prometheus.log"))),
            address,
        }
    }

    fn query(&self, expression: &str) -> Value {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let response = http(&self.address, &format!("GET /api/v1/query?query={encoded}"));
        let body =
            response.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str::<Value>(body).ok());
        body.unwrap_or_default()["data"]["result"].take()
    }
}

#[test]
#[ignore = "needs Prometheus and pprof: the conformance suite runs it"]
fn the_shipped_rule_fires_on_the_leaking_server_alone_and_pprof_reads_its_route() {
    let labs = [Lab::new(), Lab::new()];
    let [leaking, healthy] = [(0, "logits"), (1, "none")].map(|(lab, leak)| Server::start(&labs[lab], leak));
    let prometheus = Prometheus::start(&labs[0], [&leaking.address, &healthy.address]);
    for request in 0..200 {
        for server in [&leaking, &healthy] {
            server.ask(&format!("POST /generate?prompt_tokens={}", 50 + request * 389 % 1500));
        }
    }
    eventually(|| prometheus.query("ALERTS{alertstate='firing'}")[0].is_object());
    let line = format!("engine.rs:{}", line_of("examples/server/engine.rs", "logits"));
    let ever = prometheus.query("max by (alertname, instance, line) (max_over_time(ALERTS[1h]))");
    let alert = &ever[0]["metric"];
    assert_eq!(
        json!([list(&ever).len(), alert["alertname"], alert["instance"]]),
        json!([1, "VramLeak", leaking.address])
    );
    assert!(alert["line"].as_str().unwrap().ends_with(&line), "{alert}");
    assert_eq!(prometheus.query("count(vramtrace_leaking_lines{device='0'})")[0]["value"][1], "2");

    let dashboard = std::fs::read(format!("{REPOSITORY}/monitoring/grafana-dashboard.json")).unwrap();
    let dashboard: Value = serde_json::from_slice(&dashboard).unwrap();
    for target in list(&dashboard["panels"]).iter().flat_map(|panel| list(&panel["targets"])) {
        assert!(
            prometheus.query(&target["expr"].as_str().unwrap().replace("$instance", ".*"))[0].is_object(),
            "{target}"
        );
    }

    let pprof = format!(
        "PPROF_TMPDIR=. '{}' -top -lines -unit=B -nodefraction=0",
        super::installed("VRAMTRACE_PPROF")
    );
    let top = labs[0].sh(&format!("{pprof} http://{}/debug/pprof/vram", leaking.address)).succeeded().stdout;
    assert!(top.lines().any(|row| row.contains(&line) && row.contains(" 25600000B ")), "{top}");
    assert!(leaking.ask("GET /debug/findings").contains(r#""kind": "leak""#));
    assert!(leaking.ask("GET /debug/report").contains("Leak on GPU 0"));
}

#[test]
#[ignore = "needs Prometheus: the conformance suite runs it"]
fn prometheus_scrapes_the_monitor_and_the_example_server() {
    let rig = Rig::new();
    let _tenant = rig.start(3, r#"./tenant 1024 renames "$(printf 'a"b\\\nc')""#);
    rig.set(5, json!({"mig_instances": 2}));
    let ((_monitor, monitor), server) = (serving(&rig), Server::start(&rig.lab, "none"));
    server.ask("POST /generate?prompt_tokens=100");

    let prometheus = Prometheus::start(&rig.lab, [&monitor, &server.address]);
    let query = |expression: &str| prometheus.query(expression)[0].clone();
    eventually(|| {
        query("sum(up)")["value"][1] == "2" && query("max(DCGM_FI_PROF_SM_ACTIVE)")["value"][1] == "0.6"
    });
    assert_eq!(query("sum(DCGM_FI_DEV_FB_USED)")["value"][1], "1280");
    assert_eq!(query("vramtrace_process_used_bytes")["metric"]["name"], "a\"b\\\nc");
    assert!(query("vramtrace_allocated_bytes")["value"][1].as_str().unwrap().parse::<f64>().unwrap() > 0.0);

    // promtool exits with 1 for what it cannot parse, and with 3 for style, such as dcgm-exporter's names.
    for (target, codes) in [(&monitor, [0, 3]), (&server.address, [0, 0])] {
        std::fs::write(
            rig.lab.path("metrics"),
            http(target, "GET /metrics").split_once("\r\n\r\n").unwrap().1,
        )
        .unwrap();
        let checked = rig.lab.sh("promtool check metrics < metrics");
        assert!(codes.contains(&checked.status.code().unwrap()), "{}", checked.stderr);
    }
}
