//! Counts the false alarms on 2,000 healthy node-days. Its argument is the first seed.

use foreshock::detectors::Severity;
use foreshock_sim::healthy;

const NODES: u64 = 500;
const DAYS: u64 = 4;

fn main() -> std::process::ExitCode {
    let first: u64 =
        std::env::args().nth(1).map_or(0, |seed| seed.parse().expect("the first seed is a number"));
    let mut counts = [0; 3];
    for seed in first..first + NODES {
        for (severity, summary) in healthy::days(seed, DAYS).into_iter().flatten() {
            counts[severity as usize] += 1;
            if severity > Severity::Info {
                println!("seed {seed}: {severity} {summary}");
            }
        }
    }
    let [info, warning, critical] = counts;
    println!(
        "of {} node-days, the worst was critical on {critical}, warning on {warning} and info on {info}",
        NODES * DAYS
    );
    u8::from(critical > 0).into()
}
