//! A file gives the same result however it was saved, or one line that names the cause.

use std::fs::File;

use super::trace::{Row, START, STEP, STEPS, backtest, csv, json, leak, plain, report};
use crate::command::{foreshock, refusal};

fn date(row: &Row, format: &str) -> String {
    jiff::Timestamp::from_second(row.time as i64).unwrap().strftime(format).to_string()
}

fn grouped(number: u64, mark: &str) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap());
    groups.collect::<Vec<_>>().join(mark)
}

fn grafana(rows: &[Row]) -> String {
    let mut names: Vec<_> = rows.iter().map(|row| &*row.workload).collect();
    names.sort();
    names.dedup();
    let lines = rows.chunk_by(|a, b| a.time == b.time).map(|step| {
        let cells = names.iter().map(|name| step.iter().find(|row| row.workload == *name));
        let cells = cells.map(|row| row.map_or(",".into(), |it| format!(",{} MiB", it.held >> 20)));
        format!("{}{}\r\n", date(&step[0], "%F %T"), cells.collect::<String>())
    });
    format!(
        "\u{feff}\"sep=,\"\r\n\"Time\",\"{}\"\r\n{}",
        names.join("\",\""),
        lines.collect::<String>()
    )
}

#[test]
fn every_way_of_saving_a_history_gives_the_same_result() {
    let rows = leak();
    let text = plain(&rows);
    let with = |header: &str, line: fn(&Row) -> String| csv(header, &rows, line).into_bytes();
    let excel = format!("\u{feff}{}", text.replace(',', "\t").replace('\n', "\r\n"));
    let mut by_workload = rows.clone();
    by_workload.sort_by_key(|row| (row.workload.clone(), u64::MAX - row.time));
    let variants = [
        ("UTF-16", excel.encode_utf16().flat_map(u16::to_le_bytes).collect()),
        (
            "a title and empty rows",
            format!("Memory use\n\n{}", text.replace('\n', "\n,,\n\n")).into(),
        ),
        ("by workload, newest first", plain(&by_workload).into()),
        ("exported twice and joined", text.repeat(2).into()),
        ("Grafana", grafana(&rows).into()),
        (
            "German",
            with("sep=;\nTime;Workload;Memory Bytes", |it| {
                format!("{};{};{},00", date(it, "%d.%m.%Y %T"), it.workload, grouped(it.held, "."))
            }),
        ),
        (
            "American",
            with("time,workload,memory_bytes", |it| {
                format!(
                    "{},{},\"{}\"",
                    date(it, "%-m/%-d/%Y %-I:%M:%S %p"),
                    it.workload,
                    grouped(it.held, ",")
                )
            }),
        ),
        (
            "British",
            with("time,workload,memory_bytes,limit_bytes", |it| {
                format!("{},{},{},", date(it, "%d/%m/%Y %T"), it.workload, it.held)
            }),
        ),
        (
            "another order",
            with(" MEMORY_BYTES , note, Workload ,time", |it| {
                format!("{:E}, ok, {} ,{}000", it.held as f64, it.workload, it.time)
            }),
        ),
    ];
    let expected = report(&text, &[]);
    assert_eq!(expected["samples"], STEPS);
    for (name, content) in variants {
        assert!(report(content, &[]) == expected, "{name}");
    }
    let (file, _) = backtest(&text, &[]);
    let mut piped = foreshock(&["backtest", "-"]);
    assert!(
        json(piped.env("FORESHOCK_MEMORY", "8Gi").stdin(File::open(&file).unwrap())) == expected
    );
}

#[test]
fn what_cannot_be_read_is_one_line_with_its_cause_and_its_place() {
    let head = "time,workload,memory_bytes\r\n\r\n";
    for (content, cause) in [
        (String::new(), "it is empty"),
        (head.to_owned(), "no figure"),
        ("a,b\n1,2\n".to_owned(), "no header with a time column"),
        ("time,workload,cpu\n".to_owned(), "line 1: the column memory_bytes is missing"),
        ("time,name,value\n1,web,5\n".to_owned(), "line 2: expected the columns"),
        ("Time,a,a\n".to_owned(), "line 1: two columns are called \"a\""),
        (format!("{head}1,a,5\r\n2,a,lots\r\n"), "line 4: \"lots\" is not a size"),
        (format!("{head}1,a,1,234\r\n"), "line 3: it has 4 cells"),
        (format!("{head}1,a,-5\r\n"), "line 3: the size \"-5\" is negative"),
        (format!("{head}1,,5\r\n"), "line 3: it has no workload"),
        (format!("{head}1,a"), "line 3: it ends before"),
        (format!("{head}noon\x1b,a,5\r\n"), "line 3: \"noon\\u{1b}\" is not a time"),
        (format!("{head}03/04/2026 10:00,a,5\r\n"), "--date-order"),
        (format!("{head}1,a,5\r\n1,a,6\r\n"), "line 4: \"a\" already has another figure"),
        ("PK\x03\x04".to_owned(), "save the sheet as CSV"),
    ] {
        let line = refusal(&mut backtest(&content, &[]).1);
        assert!(line.contains(cause), "{content:?}: {line}");
    }
    let settled = report(format!("{head}03/04/2026 10:00,a,5"), &["--date-order", "dmy"]);
    assert_eq!(settled["first_sample_at"], "2026-04-03T10:00:00Z");
}

#[test]
fn a_mistake_in_the_flags_is_one_line() {
    let text = plain(&leak());
    let (file, mut command) = backtest(&text, &["--output"]);
    assert!(refusal(command.arg(file.path())).contains("the place of the source"));
    assert!(refusal(foreshock(&["backtest"]).arg(file.path())).contains("needs --memory"));
    assert!(refusal(&mut foreshock(&["backtest", "-", "--memory", "64"])).contains("give a unit"));
    assert!(refusal(&mut backtest(&text, &["--from", "7d"]).1).contains("it runs from 2023-11-14"));

    let (from, to) = ((START + 10 * STEP).to_string(), "2023-11-14T23:32:20+01:00");
    assert_eq!(report(&text, &["--from", &from, "--to", to])["samples"], 10);
}
