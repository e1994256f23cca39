//! The page in Chromium, at a desk and on a phone, in light and in dark.

use std::{path::Path, process::Command};

use foreshock_lab::tools;
use serde_json::Value;

use crate::{
    command::outcome,
    host::Host,
    on_call::{MARKUP_AS_TEXT, agent_with_a_hostile_culprit, report},
};

/// Puts each page in frames of both widths, and writes what it measures of them.
const HARNESS: &str = include_str!("browser.html");

fn measure(folder: &Path, is_dark: bool) -> Vec<Value> {
    let profile = tempfile::tempdir().unwrap();
    let (_, dom) = outcome(
        Command::new("chromium")
            .args(["--headless", "--disable-gpu", "--disable-quic", "--no-first-run"])
            .args([
                "--disable-background-networking",
                "--disable-component-update",
                "--disable-sync",
            ])
            .args(tools::is_root().then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", profile.path().display()))
            .arg(format!("--blink-settings=preferredColorScheme={}", u8::from(!is_dark)))
            .args(["--allow-file-access-from-files", "--dump-dom"])
            .arg(folder.join("harness.html")),
    );
    let json = dom.split_once("<noscript>").and_then(|(_, rest)| rest.split_once("</noscript>"));
    serde_json::from_str(json.expect(&dom).0).unwrap()
}

#[test]
#[ignore = "needs Chromium; run `cargo xtask test`"]
fn the_page_is_whole_readable_and_inert() {
    tools::install(&["chromium"]).unwrap();
    let host = Host::v2();
    host.write("harness.html", HARNESS);
    host.write("live.html", agent_with_a_hostile_culprit(&host).get("/"));
    for scenario in ["steady-leak", "hung-volume", "overcommitted"] {
        host.write(format!("{scenario}.html"), report(scenario, &[]));
    }

    for is_dark in [false, true] {
        let frames = measure(&host.path(""), is_dark);
        assert_eq!(frames.len(), 8);
        for frame in frames {
            let number = |key: &str| frame[key].as_f64().unwrap();
            let (verdict, named) = match frame["page"].as_str().unwrap() {
                "live" => ("CRITICAL", MARKUP_AS_TEXT),
                "steady-leak" => ("CRITICAL", "lab/leaker/app"),
                "hung-volume" => ("WARNING", "stuck in D state"),
                _ => ("HEALTHY", "memory left"),
            };
            let text = frame["verdict"].as_str().unwrap();
            assert!(text.starts_with(verdict) && text.contains(named), "{frame}");
            assert_eq!(frame["isDark"], is_dark, "{frame}");
            assert_eq!(
                [number("fetched"), number("active"), number("overflow")],
                [0.0; 3],
                "{frame}"
            );
            assert!(number("charts") >= 3.0 && number("smallestLabel") >= 9.0, "{frame}");
            // WCAG's level AA.
            assert!(number("leastContrast") >= 4.5, "{frame}");
        }
    }
}
