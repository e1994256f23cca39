//! A queue of reads of which any one can hang. They run one after the other, and when one does
//! not return, a spare thread takes over the rest. The threads start with the agent, because
//! there may be no PID left later.

use std::{
    collections::VecDeque,
    sync::{Arc, Condvar, Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anyhow::Result;

use super::worker::{ANSWER_TIMEOUT, HUNG_AFTER};
use crate::runtime::threads;

/// So many reads can hang before the others wait too. A guess; each thread has a locked stack.
const THREADS: usize = 4;

/// A read that has taken this long no longer holds up the queue. Half of a tick's wait leaves the
/// other half for the remaining reads.
const TAKE_OVER_AFTER: Duration = ANSWER_TIMEOUT.checked_div(2).unwrap();

pub struct WorkerPool<Key, Job, Answer>(Arc<Shared<Key, Job, Answer>>);

struct Shared<Key, Job, Answer> {
    state: Mutex<State<Key, Job, Answer>>,
    has_work: Condvar,
    is_done: Condvar,
}

struct State<Key, Job, Answer> {
    queue: VecDeque<(Key, Job)>,
    queued_at: Instant,
    /// Each with the time at which it began.
    running: Vec<(Key, Instant)>,
    answers: Vec<(Key, Answer)>,
    is_closed: bool,
}

impl<Key, Job, Answer> State<Key, Job, Answer> {
    /// Whether a read is running that may still return soon.
    fn is_reading(&self) -> bool {
        self.running.iter().any(|(_, began)| began.elapsed() < TAKE_OVER_AFTER)
    }
}

impl<Key, Job, Answer> Shared<Key, Job, Answer> {
    fn lock(&self) -> MutexGuard<'_, State<Key, Job, Answer>> {
        self.state.lock().expect("no holder panics")
    }
}

impl<Key, Job, Answer> WorkerPool<Key, Job, Answer>
where
    Key: Copy + PartialEq + Send + 'static,
    Job: Send + 'static,
    Answer: Send + 'static,
{
    pub fn spawn(
        name: &str,
        work: impl Fn(Job) -> Answer + Clone + Send + 'static,
    ) -> Result<Self> {
        let state = State {
            queue: VecDeque::new(),
            queued_at: Instant::now(),
            running: Vec::new(),
            answers: Vec::new(),
            is_closed: false,
        };
        let (has_work, is_done) = Default::default();
        let pool = Self(Arc::new(Shared { state: Mutex::new(state), has_work, is_done }));
        for _ in 0..THREADS {
            let (shared, work) = (pool.0.clone(), work.clone());
            threads::spawn(name, move || Self::serve(&shared, work))?;
        }
        Ok(pool)
    }

    fn serve(shared: &Shared<Key, Job, Answer>, work: impl Fn(Job) -> Answer) {
        let mut state = shared.lock();
        while !state.is_closed {
            let is_free = !state.is_reading();
            let Some((key, job)) = state.queue.pop_front_if(|_| is_free) else {
                shared.is_done.notify_one();
                state = shared.has_work.wait(state).expect("no holder panics");
                continue;
            };
            state.running.push((key, Instant::now()));
            drop(state);
            let answer = work(job);
            state = shared.lock();
            state.running.retain(|(running, _)| *running != key);
            state.answers.push((key, answer));
        }
    }

    /// Queues new jobs if the last have all begun, waits briefly, and returns the answers so far.
    /// `jobs` is given the keys whose read has not returned, and must leave those out.
    pub fn call(&self, jobs: impl FnOnce(&[Key]) -> Vec<(Key, Job)>) -> Vec<(Key, Answer)> {
        let mut state = self.0.lock();
        if state.queue.is_empty() {
            let running: Vec<_> = state.running.iter().map(|(key, _)| *key).collect();
            (state.queue, state.queued_at) = (jobs(&running).into(), Instant::now());
        }
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        while state.is_reading() || (!state.queue.is_empty() && state.running.len() < THREADS) {
            let Some(left) = deadline.checked_duration_since(Instant::now()) else { break };
            if !state.is_reading() {
                self.0.has_work.notify_one();
            }
            // In steps, so that a read that began a little after this wait is soon noticed too.
            let step = left.min(TAKE_OVER_AFTER / 4);
            state = self.0.is_done.wait_timeout(state, step).expect("no holder panics").0;
        }
        std::mem::take(&mut state.answers)
    }

    /// The jobs that hang, and those that have long waited because every thread hangs.
    pub fn hung(&self) -> Vec<Key> {
        let state = self.0.lock();
        let is_late = |since: Instant| since.elapsed() > HUNG_AFTER;
        let running = state.running.iter().filter(|(_, began)| is_late(*began));
        let mut keys: Vec<_> = running.map(|(key, _)| *key).collect();
        if state.running.len() == THREADS && is_late(state.queued_at) {
            keys.extend(state.queue.iter().map(|(key, _)| *key));
        }
        keys
    }

    /// Whether no thread is left for any read.
    pub fn is_exhausted(&self) -> bool {
        let running = &self.0.lock().running;
        running.iter().filter(|(_, began)| began.elapsed() > HUNG_AFTER).count() == THREADS
    }
}

impl<Key, Job, Answer> Drop for WorkerPool<Key, Job, Answer> {
    fn drop(&mut self) {
        self.0.lock().is_closed = true;
        self.0.has_work.notify_all();
    }
}
