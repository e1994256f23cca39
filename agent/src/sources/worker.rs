//! A thread for reads that can hang. A timeout does not free a thread that is stuck in the kernel,
//! so each kind of read has a thread of its own, and a hang stops only that kind.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{runtime::threads, sample::Problem};

/// An answer this late means that the read hangs. A guess.
pub const HUNG_AFTER: Duration = Duration::from_secs(3);

/// How long a tick waits for an answer. A later one goes into a later tick. It is a guess: a
/// tick waits for up to five workers, and comes once a second.
pub const ANSWER_TIMEOUT: Duration = Duration::from_millis(200);

pub struct Worker<Job, Answer> {
    jobs: SyncSender<Job>,
    answers: Receiver<Answer>,
    asked_at: Option<Instant>,
}

impl<Job: Send + 'static, Answer: Send + 'static> Worker<Job, Answer> {
    pub fn spawn(name: &str, mut work: impl FnMut(Job) -> Answer + Send + 'static) -> Result<Self> {
        let (jobs, inbox) = mpsc::sync_channel(1);
        let (outbox, answers) = mpsc::sync_channel(1);
        threads::spawn(name, move || inbox.into_iter().try_for_each(|job| outbox.send(work(job))))?;
        Ok(Self { jobs, answers, asked_at: None })
    }

    /// Hands over a job, if there is one and the last is done, and waits briefly.
    pub fn call(&mut self, job: impl FnOnce() -> Option<Job>) -> Option<Answer> {
        let mut timeout = Duration::ZERO;
        if self.asked_at.is_none() {
            let job = job()?;
            self.asked_at = Some(Instant::now());
            self.jobs.try_send(job).ok()?;
            timeout = ANSWER_TIMEOUT;
        }
        let answer = self.answers.recv_timeout(timeout).ok()?;
        self.asked_at = None;
        Some(answer)
    }

    pub fn check(&self) -> Result<(), Problem> {
        let stuck = self.asked_at.is_some_and(|asked| asked.elapsed() > HUNG_AFTER);
        match stuck {
            true => Err(Problem::new("a read hangs in the kernel")
                .with_fix("the source resumes when it returns")),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hung_job_blocks_nobody_and_its_answer_comes_later() {
        let (release, gate) = mpsc::channel();
        let mut worker = Worker::spawn("test", move |job: u8| gate.recv().map(|()| job)).unwrap();
        assert_eq!(worker.call(|| Some(1)), None);
        assert_eq!(worker.call(|| unreachable!("it is still busy")), None);
        worker.asked_at = Some(Instant::now() - 2 * HUNG_AFTER);
        assert!(worker.check().is_err());

        release.send(()).unwrap();
        let answer = std::iter::repeat_with(|| worker.call(|| None)).flatten().next();
        assert_eq!(answer, Some(Ok(1)));
        assert!(worker.check().is_ok());
    }
}
