//! `foreshock top`: feeds the screen from an agent or from a recording.

use std::{
    io::IsTerminal,
    path::PathBuf,
    process::ExitCode,
    sync::mpsc::{self, Receiver},
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow, ensure};
use ratatui::{DefaultTerminal, crossterm::event};

use super::{
    client::{self, Client},
    input,
    review::Period,
    steps::Steps,
    terminal,
};
use crate::{
    snapshot::Status,
    views::top::{Request, Scene, Top},
};

const REFRESH: Duration = Duration::from_secs(1);

/// How long a key is waited for. A recording plays one sample in this time.
const TICK: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Options {
    /// A recording to step through: a record folder, one file, or http://HOST:9747/recording
    path: Option<PathBuf>,

    #[command(flatten)]
    client: client::Connection,

    #[command(flatten)]
    period: Period,
}

enum Feed {
    Agent(Receiver<Result<Status>>),
    /// While it plays, `due` is when it next moves on.
    Recording {
        steps: Steps,
        due: Option<Instant>,
    },
}

pub fn run(options: &Options) -> Result<ExitCode> {
    ensure!(
        std::io::stdout().is_terminal(),
        "top needs a terminal; `foreshock status` prints one screen"
    );
    let named = options.path.as_deref().and_then(input::as_agent).filter(|url| !is_recording(url));
    let (status, feed) = match &options.path {
        Some(path) if named.is_none() => {
            let (shown, is_agent) = (path.display(), input::as_agent(path).is_some());
            ensure!(
                is_agent || path.exists(),
                "there is no recording {shown}; for an agent, use --url {shown}"
            );
            let steps = Steps::load(path, &options.period)?;
            (steps.status()?, Feed::Recording { steps, due: None })
        }
        _ => {
            ensure!(
                options.period.is_whole(),
                "--from and --to are for a recording, such as http://HOST:9747/recording"
            );
            let named =
                named.map(str::parse).transpose().map_err(|cause: String| anyhow!(cause))?;
            let client = Client::new(&options.client, named);
            (client.status("?all")?.0, Feed::Agent(poll(client)))
        }
    };
    let result = show(&mut ratatui::try_init()?, status, feed);
    ratatui::restore();
    result.map(|()| ExitCode::SUCCESS)
}

fn is_recording(url: &str) -> bool {
    let (_, rest) = url.split_once("://").unwrap_or(("", url));
    rest.trim_end_matches('/').ends_with("/recording")
}

/// On a thread, so that keys work while a dead node keeps it waiting.
fn poll(client: Client) -> Receiver<Result<Status>> {
    let (sender, answers) = mpsc::sync_channel(1);
    std::thread::spawn(move || {
        loop {
            std::thread::sleep(REFRESH);
            if sender.send(client.status("?all").map(|(status, _)| status)).is_err() {
                return;
            }
        }
    });
    answers
}

fn show(screen: &mut DefaultTerminal, mut status: Status, mut feed: Feed) -> Result<()> {
    let (mut top, mut problem, has_colour) = (Top::default(), None, terminal::has_colour());
    let mut has_changed = true;
    loop {
        let position = match &feed {
            Feed::Agent(_) => None,
            Feed::Recording { steps, .. } => Some(steps.position()),
        };
        // Keys that have piled up are taken before the next drawing.
        if has_changed && !event::poll(Duration::ZERO)? {
            let scene =
                Scene { status: &status, position, problem: problem.as_deref(), has_colour };
            screen.draw(|frame| top.draw(frame, &scene))?;
            has_changed = false;
        }
        let event = event::poll(TICK)?.then(event::read).transpose()?;
        has_changed |= event.is_some();
        let request =
            event.and_then(|it| it.as_key_press_event()).and_then(|key| top.press(key, &status));
        if request == Some(Request::Quit) {
            return Ok(());
        }
        if let Some(news) = feed.advance(request) {
            has_changed = true;
            // The last status stays on the screen: it may be the last that the node ever gives.
            problem = news.map(|fresh| status = fresh).err().map(|error| format!("{error:#}"));
        }
    }
}

impl Feed {
    fn advance(&mut self, request: Option<Request>) -> Option<Result<Status>> {
        let (steps, due) = match self {
            Self::Agent(answers) => return answers.try_recv().ok(),
            Self::Recording { steps, due } => (steps, due),
        };
        let now = Instant::now();
        match request {
            Some(Request::Step(by)) => _ = steps.step(by),
            Some(Request::Jump { is_forward }) => steps.jump(is_forward),
            Some(Request::PlayOrPause) => *due = due.is_none().then_some(now),
            _ if due.is_some_and(|due| due <= now) => *due = steps.step(1).then_some(now + TICK),
            _ => return None,
        }
        Some(steps.status())
    }
}
