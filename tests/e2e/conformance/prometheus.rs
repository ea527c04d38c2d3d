//! A real Prometheus scrapes `monitor` and the example server, on loopback.

use serde_json::{Value, json};

use crate::server::Server;
use crate::support::*;
use crate::watch::{Rig, Running, serving};

#[test]
#[ignore = "needs Prometheus: the conformance suite runs it"]
fn prometheus_scrapes_the_monitor_and_the_example_server() {
    let rig = Rig::new();
    let _tenant = rig.start(3, r#"./tenant 1024 renames "$(printf 'a"b\\\nc')""#);
    rig.set(5, json!({"mig_instances": 2}));
    let ((_monitor, monitor), server) = (serving(&rig), Server::start(&rig.lab, "none"));
    server.ask("POST /generate?prompt_tokens=100");

    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": [{"job_name": "all", "static_configs": [{"targets": [monitor, server.address]}]}]});
    std::fs::write(rig.lab.path("prometheus.yml"), config.to_string()).unwrap();
    let flags =
        format!("--config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address={address}");
    let _prometheus = Running::start(rig.lab.command(&format!("exec prometheus {flags} 2> prometheus.log")));
    let query = |expression: &str| {
        let response = http(&address, &format!("GET /api/v1/query?query={expression}"));
        let body =
            response.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str::<Value>(body).ok());
        body.unwrap_or_default()["data"]["result"][0].clone()
    };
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
