//! The backtest against a real Prometheus.

use serde_json::{Value, json};

use super::{
    openmetrics::{OUTSIDE, Series, Server},
    trace::{
        END, LEAKER, MEMORY, MIB, Row, START, STEP, STEPS, csv, json, leak, picked, plain, report,
    },
};
use crate::{
    command::{foreshock, refusal},
    relay::{Mode, Relay},
};

const WARNING: [&str; 7] =
    ["/node", "/at", "/change", "/kind", "/severity", "/culprit/cgroup", "/seconds_to_stall"];

fn backtest(address: impl std::fmt::Display, flags: &[&str]) -> std::process::Command {
    let mut command = foreshock(&["backtest", &format!("http://{address}")]);
    command.args(["--from", &START.to_string(), "--to", &END.to_string()]).args(flags);
    command
}

#[track_caller]
fn assert_same(found: &Value, expected: &Value) {
    assert!(expected["scores"]["pages"]["alerts"].as_u64() > Some(0));
    assert_eq!(picked(&found["warnings"], &WARNING), picked(&expected["warnings"], &WARNING));
    let stall = ["/at", "/signs", "/warning_lead_seconds", "/page_lead_seconds"];
    assert_eq!(picked(&found["stalls"], &stall), picked(&expected["stalls"], &stall));
    assert_eq!(found["samples"], expected["samples"]);
}

#[test]
#[ignore = "fetches Prometheus; run `cargo xtask test`"]
fn the_result_is_the_csvs_from_an_ha_pair_that_refuses_large_queries() {
    let (rows, mut series) = (leak(), Series::default());
    // One replica has an hour missing, and the other scrapes later and stops early.
    let (mut first, mut second) = (rows.clone(), rows.clone());
    first.retain(|row| !(START + 300 * STEP..START + 360 * STEP).contains(&row.time));
    second.retain(|row| row.time < START + 400 * STEP);
    second.iter_mut().filter(|row| row.time < START + 100 * STEP).for_each(|row| row.time += 7);
    series.add_containers("node=\"a\",replica=\"0\",", &first);
    series.add_containers("node=\"a\",replica=\"1\",", &second);
    series.add_node("a", "10.0.0.1", &rows);
    let server = Server::start("backtest-pair", &series, &["--query.max-samples=400"]);

    let expected = report(plain(&rows), &["--node", "a"]);
    assert_same(&json(&mut backtest(server.address, &["--memory", "8GiB"])), &expected);

    // Without --memory the node is larger, and uses the difference itself.
    let itself = rows.chunk_by(|a, b| a.time == b.time).map(|it| it[0].clone());
    let itself = itself.map(|row| Row { workload: "node".into(), held: OUTSIDE, ..row });
    let (file, _) = super::trace::backtest(plain(&[rows.clone(), itself.collect()].concat()), &[]);
    let expected = json(foreshock(&["backtest", "--memory=9GiB", "--node=a"]).arg(file.path()));
    let relay = Relay::start(server.address, Mode::Up);
    let found = json(&mut backtest(
        format!("me:s3cret@{}/graph?g0.tab=1", relay.address),
        &["--header", "X-Scope-OrgID: prod"],
    ));
    assert_same(&found, &expected);
    assert_eq!(found["nodes"][0]["capacity_bytes"], MEMORY + OUTSIDE);
    let is_whole = |it: &String| {
        ["x-scope-orgid: prod", "Basic bWU6czNjcmV0", "partial_response=false"]
            .iter()
            .all(|part| it.contains(part))
    };
    assert!(relay.requests().iter().all(is_whole), "{:?}", relay.requests()[0]);

    let coarse = json(&mut backtest(server.address, &["--step", "5m"]));
    assert_eq!(coarse["samples"], STEPS / 5);
    assert_eq!(coarse["incidents"][0]["culprit"]["cgroup"], LEAKER);
    assert!(refusal(&mut backtest(server.address, &["--node", "z"])).contains("no node \"z\""));
    assert!(
        refusal(&mut backtest(server.address, &["--selector", "a=\"b\""]))
            .contains("has no container_memory_rss")
    );
    assert!(refusal(&mut backtest(server.address, &["--selector", "a=b"])).contains("parse error"));
}

#[test]
#[ignore = "fetches Prometheus; run `cargo xtask test`"]
fn limits_silence_a_reboot_and_readiness_come_from_their_series() {
    let (rows, mut series, at) = (leak(), Series::default(), |step| START + step * STEP);
    // The leak stops at its limit. The node has no exporter.
    let limited = rows.iter().map(|row| Row { held: row.held.min(3072 * MIB), ..row.clone() });
    let limited: Vec<_> =
        limited.map(|row| Row { workload: row.workload.replace("shop", "safe"), ..row }).collect();
    series.add_containers("node=\"limited\",", &limited);
    // This one freezes for four minutes, which the lookback would hide, and reboots.
    let mut frozen = rows.clone();
    frozen.retain(|row| !(at(500)..at(504)).contains(&row.time));
    frozen
        .iter_mut()
        .filter(|it| it.workload == LEAKER && it.time > at(500))
        .for_each(|it| it.held = 256 * MIB);
    series.add_containers("node=\"frozen\",", &frozen);
    series.add_node("frozen", "10.0.0.2", &frozen);
    // This one is missing only while Prometheus itself is down.
    let mut unwatched = rows.clone();
    unwatched.retain(|row| row.workload == "shop/db/app" && !(at(20)..at(40)).contains(&row.time));
    series.add_containers("node=\"unwatched\",", &unwatched);
    series.add_node("unwatched", "10.0.0.3", &unwatched);
    series.add_containers("node=\"unknown\",", &unwatched);
    for step in 0..STEPS {
        let mut add = |name: &str, value| series.add(name.to_owned(), at(step), value);
        let leaker = r#"namespace="safe",pod="leaker-7d9f4b6c5-x2x9q",container="app""#;
        add(
            &format!(r#"kube_pod_container_resource_limits{{{leaker},resource="memory"}}"#),
            3072 * MIB,
        );
        add(r#"kube_node_status_allocatable{node="limited",resource="memory"}"#, MEMORY);
        let is_ready = u64::from(!(501..504).contains(&step));
        add(
            r#"kube_node_status_condition{node="frozen",condition="Ready",status="true"}"#,
            is_ready,
        );
        if !(500..504).contains(&step) {
            add(
                r#"node_boot_time_seconds{instance="10.0.0.2:9100"}"#,
                if step < 500 { 1 } else { at(503) },
            );
        }
        if !(20..40).contains(&step) {
            add(r#"up{job="prometheus"}"#, 1);
        }
    }
    let server = Server::start("backtest-fleet", &series, &[]);

    let found = json(&mut backtest(server.address, &[]));
    assert_eq!(
        picked(&found["stalls"], &["/node", "/signs"]),
        json!([["frozen", ["silent", "not_ready"]]])
    );
    let ends = picked(&found["incidents"], &["/node", "/outcome", "/ended_at"]);
    assert!(
        ends.as_array().unwrap().contains(&json!(["frozen", "stall", "2023-11-15T06:36:20Z"])),
        "{ends}"
    );
    assert_eq!(found["nodes_without_capacity"], json!(["unknown"]));

    let with_limits = csv("time,workload,memory_bytes,limit_bytes", &limited, |it| {
        let limit = if it.workload.contains("leaker") { "3GiB" } else { "" };
        format!("{},{},{},{limit}", it.time, it.workload, it.held)
    });
    let warnings = |report: Value| picked(&report["warnings"], &WARNING);
    let stored = warnings(json(&mut backtest(server.address, &["--node", "limited"])));
    assert_eq!(stored, warnings(report(with_limits, &["--node", "limited"])));
    assert_ne!(stored, warnings(report(plain(&limited), &["--node", "limited"])));
}
