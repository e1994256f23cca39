//! What a backtest says of a history.

use serde_json::json;

use super::trace::{LEAKER, Row, START, STEP, backtest, csv, leak, picked, plain, report};
use crate::command::stdout;

fn fleet(nodes: &[(&str, Vec<Row>)]) -> String {
    let node = |(name, rows): &(&str, Vec<Row>)| {
        csv("time,node,workload,memory_bytes", rows, |it| {
            format!("{},{name},{},{}", it.time, it.workload, it.held)
        })
    };
    nodes.iter().map(node).collect()
}

fn calm() -> Vec<Row> {
    leak()
        .into_iter()
        .filter(|row| row.workload.starts_with("shop/") && row.workload != LEAKER)
        .collect()
}

fn without_steps(rows: Vec<Row>, steps: std::ops::Range<u64>) -> Vec<Row> {
    rows.into_iter().filter(|row| !steps.contains(&((row.time - START) / STEP))).collect()
}

#[test]
fn a_leak_is_warned_of_and_set_against_the_stall_and_node_mixin() {
    let found = report(plain(&leak()), &[]);
    let stall = &found["stalls"][0];
    // 3,328 MiB and 16 more a step make 8 GiB at step 504. They pass 90% at step 453.
    assert_eq!(
        picked(&found["stalls"], &["/at", "/signs"]),
        json!([["2023-11-15T06:37:20Z", ["memory_ran_out"]]])
    );
    assert_eq!(stall["node_mixin_lead_seconds"], (504 - 453 - 15) * STEP);
    assert!(stall["warning_lead_seconds"].as_u64() > stall["node_mixin_lead_seconds"].as_u64());
    assert_eq!(
        picked(&found["incidents"], &["/culprit/cgroup", "/outcome"])[0],
        json!([LEAKER, "stall"])
    );
    assert_eq!(found["scores"]["pages"]["stalls_ahead"], 1);

    let text = stdout(&mut backtest(plain(&leak()), &[]).1);
    for words in [LEAKER, "The node stalled", "per node-week", "node-mixin", "cannot show"] {
        assert!(text.contains(words), "{words}: {text}");
    }
}

#[test]
fn sizes_that_have_lost_their_unit_are_no_silent_all_clear() {
    let is_told = |rows: &[Row]| stdout(&mut backtest(plain(rows), &[]).1).contains("not in bytes");
    let in_mib: Vec<_> =
        leak().into_iter().map(|row| Row { held: row.held >> 20, ..row }).collect();
    assert!(is_told(&in_mib) && !is_told(&leak()));
}

#[test]
fn each_node_has_its_own_warnings_however_many_run_at_a_time() {
    let text = fleet(&[("c", leak()), ("a", calm()), ("b", leak())]);
    let all = report(&text, &["--jobs", "3"]);
    assert!(all == report(&text, &["--jobs", "1"]));
    assert_eq!(picked(&all["stalls"], &["/node"]), json!([["b"], ["c"]]));
    let of_c = all["warnings"].as_array().unwrap().iter().filter(|it| it["node"] == "c");
    let alone = report(&text, &["--node", "c"]);
    assert!(of_c.eq(alone["warnings"].as_array().unwrap()));
    assert!(alone == report(plain(&leak()), &["--node", "c"]));
}

#[test]
fn a_silent_node_is_a_stall_unless_all_are_silent_or_it_has_left() {
    let stalls = |nodes: &[(&str, Vec<Row>)]| {
        picked(&report(fleet(nodes), &[])["stalls"], &["/node", "/signs", "/warning_lead_seconds"])
    };
    let silent = || without_steps(calm(), 50..70);
    assert_eq!(stalls(&[("a", silent()), ("b", calm())]), json!([["a", ["silent"], null]]));
    assert_eq!(stalls(&[("a", silent()), ("b", silent())]), json!([]));
    assert_eq!(stalls(&[("a", without_steps(calm(), 50..600)), ("b", calm())]), json!([]));
    let frozen = stalls(&[("a", without_steps(leak(), 500..600)), ("b", calm())]);
    assert!(frozen[0][1] == json!(["silent"]) && frozen[0][2].is_u64(), "{frozen}");
}

#[test]
fn names_stay_text_in_the_terminal_and_in_the_page() {
    let mut rows = leak();
    let leaking = rows.iter_mut().filter(|row| row.workload == LEAKER);
    leaking.for_each(|row| row.workload = "<script>\x1b[2J".to_owned());
    let text = fleet(&[("<img>\x07", rows), ("calm", calm())]);
    let screen = stdout(backtest(&text, &[]).1.env("CLICOLOR_FORCE", "1"));
    assert!(
        screen.contains("<script>\\u{1b}[2J")
            && !screen.contains("\x1b[2J")
            && !screen.contains('\x07')
    );

    let page = stdout(&mut backtest(&text, &["--output", "-"]).1);
    assert!(page.contains("&#60;script&#62;\\u{1b}[2J (culprit)"), "{page}");
    assert!(["<script", "<img", "\x1b", "\x07"].iter().all(|markup| !page.contains(markup)));
    assert_eq!(page.matches("<figure>").count(), 4);
}
