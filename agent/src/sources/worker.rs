//! A thread for reads that can hang. A timeout does not free a thread that is
//! stuck in the kernel, so each hazard gets its own, and may lose it.

use std::{
    sync::mpsc::{self, Receiver, SyncSender},
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use crate::runtime::threads;

/// An answer this late means that the read hangs.
const STUCK_AFTER: Duration = Duration::from_secs(3);

/// How long a tick waits for an answer. A later one goes into a later tick.
const PATIENCE: Duration = Duration::from_millis(200);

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
        let mut patience = Duration::ZERO;
        if self.asked_at.is_none() {
            let job = job()?;
            self.asked_at = Some(Instant::now());
            self.jobs.try_send(job).ok()?;
            patience = PATIENCE;
        }
        let answer = self.answers.recv_timeout(patience).ok()?;
        self.asked_at = None;
        Some(answer)
    }

    pub fn check(&self) -> Result<()> {
        let stuck = self.asked_at.is_some_and(|asked| asked.elapsed() > STUCK_AFTER);
        ensure!(!stuck, "a read hangs in the kernel; the source resumes when it returns");
        Ok(())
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
        worker.asked_at = Some(Instant::now() - 2 * STUCK_AFTER);
        assert!(worker.check().is_err());

        release.send(()).unwrap();
        let answer = std::iter::repeat_with(|| worker.call(|| None)).flatten().next();
        assert_eq!(answer, Some(Ok(1)));
        assert!(worker.check().is_ok());
    }
}
