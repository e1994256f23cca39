//! `top` in a real terminal, which is tmux.

use std::{ffi::OsStr, process::Command};

use foreshock_lab::tools;

use crate::{
    FORESHOCK,
    agent::eventually,
    command::outcome,
    host::Host,
    on_call::{MARKUP_AS_TEXT, agent_with_a_hostile_culprit},
    recording::trace,
};

/// A tmux server of its own, with `top` in its one window.
struct Terminal(tempfile::TempDir);

impl Terminal {
    fn with_top(source: impl AsRef<OsStr>, no_color: &str) -> Self {
        tools::install(&["tmux"]).unwrap();
        let terminal = Self(tempfile::tempdir().unwrap());
        let script = r#"NO_COLOR=$2 "$0" top "$1"; echo "exit code $?"; sleep 600"#;
        let session = ["new-session", "-d", "-x", "140", "-y", "30", "sh", "-c", script, FORESHOCK];
        assert_eq!(outcome(terminal.tmux(&session).arg(source).arg(no_color)).0, 0);
        terminal
    }

    fn tmux(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new("tmux");
        command
            .args(["-u", "-f", "/dev/null", "-S"])
            .arg(self.0.path().join("socket"))
            .args(arguments);
        command
    }

    /// Presses the keys, and waits for the screen to show `words`.
    #[track_caller]
    fn press(&self, keys: &[&str], words: &str) -> String {
        outcome(self.tmux(&["send-keys"]).args(keys));
        let screen = || outcome(&mut self.tmux(&["capture-pane", "-p"])).1;
        eventually(|| Some(screen()).filter(|screen| screen.contains(words)))
            .unwrap_or_else(|| panic!("{words:?} never showed:\n{}", screen()))
    }

    fn has_colour(&self) -> bool {
        outcome(&mut self.tmux(&["capture-pane", "-p", "-e"])).1.contains("\x1b[38;")
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]).status();
    }
}

#[test]
#[ignore = "needs tmux; run `cargo xtask test`"]
fn top_steps_through_a_recording_and_gives_the_terminal_back() {
    let terminal = Terminal::with_top(trace("steady-leak.foreshock"), "");
    let screen = terminal.press(&[], "lab/leaker/app culprit");
    assert!(screen.starts_with(" WARNING") && terminal.has_colour(), "{screen}");
    terminal.press(&["n"], " CRITICAL");
    terminal.press(&["g", "Right", "Right"], "recording, 3 of");
    terminal.press(&["Space"], "recording, 1");
    let screen =
        terminal.press(&["Space", "G", "/", "web-3", "Enter", "Enter"], "── lab/web-3/app");
    assert!(screen.contains("Workloads (1 of") && screen.contains("waiting for"), "{screen}");
    assert_eq!(terminal.press(&["q"], "exit code").trim(), "exit code 0");
}

#[test]
#[ignore = "needs tmux; run `cargo xtask test`"]
fn top_keeps_the_last_answer_of_a_dead_node_and_a_name_stays_text() {
    let host = Host::v2();
    let agent = agent_with_a_hostile_culprit(&host);
    let terminal = Terminal::with_top(&agent.url, "1");
    terminal.press(&[], &format!("/{MARKUP_AS_TEXT} culprit"));
    assert!(!terminal.has_colour());
    drop(agent);
    assert!(terminal.press(&[], "NO ANSWER").contains("CRITICAL"));
    terminal.press(&["C-c"], "exit code 0");
}
