//! The agent in QEMU guests. How fast it answers is for `cargo xtask lab` to judge.

use std::time::Duration;

use foreshock_lab::{
    drills,
    judge::{self, Verdict},
    machine::{SETUPS, Setup},
    tools::{self, Binaries},
    truth,
    watch::Extent,
};

fn binaries() -> Binaries {
    Binaries { agent: tools::build_agent().unwrap(), guest: env!("CARGO_BIN_EXE_guest").into() }
}

fn run(scenario: &str, setup: &str) -> Verdict {
    let extent = Extent { aftermath: Duration::from_secs(5), until_cleared: false };
    let verdict =
        judge::run(scenario, Setup::find(setup).unwrap(), 1, extent, false, &binaries()).unwrap();
    println!("{verdict}");
    verdict
}

#[test]
#[ignore = "needs QEMU; run `cargo xtask test`"]
fn the_probes_agree_with_ground_truth_on_every_kernel() {
    for setup in SETUPS.into_iter().filter(|setup| !setup.legacy && setup.name != "generic") {
        assert!(truth::run(setup, &binaries()).unwrap(), "on {}", setup.name);
    }
}

#[test]
#[ignore = "needs QEMU; run `cargo xtask test`"]
fn the_warning_comes_before_the_founding_freeze_and_names_the_pod() {
    let verdict = run("steady-leak", "legacy");
    assert_eq!(verdict.culprit(), Some("lab/leaker/app"));
    assert!(verdict.lead(verdict.first.as_ref().map(|(at, _)| *at)) > Some(0.0));
    assert!(verdict.critical.is_some());
}

#[test]
#[ignore = "needs QEMU; run `cargo xtask test`"]
fn with_probes_the_warning_comes_first_too_and_survives_a_hard_reset() {
    drills::reset(Setup::find("6.1").unwrap(), 1, &binaries()).unwrap();
}

#[test]
#[ignore = "needs QEMU; run `cargo xtask test`"]
fn a_leak_inside_its_limit_raises_no_alarm() {
    let verdict = run("contained-leak", "6.1");
    assert!(verdict.first.is_none() && verdict.failed_scrapes < verdict.scrapes);
}
