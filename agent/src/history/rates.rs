//! Smoothed rates of counters.

use std::time::Duration;

/// Over how long a rate is smoothed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Horizon {
    /// About 2 s: confirms that something is happening now.
    Now,
    /// About 15 s: shows that it has lasted.
    Lasting,
}

/// How far one sample moves each average.
#[derive(Clone, Copy)]
pub struct Weights {
    pub elapsed: Duration,
    now: f32,
    lasting: f32,
}

impl Weights {
    pub fn after(elapsed: Duration) -> Self {
        // Not `exp`, whose last bit differs between machines: replay must be exact.
        let weight = |horizon: f32| elapsed.as_secs_f32() / (elapsed.as_secs_f32() + horizon);
        Self { elapsed, now: weight(1.5), lasting: weight(15.0) }
    }
}

/// Base units a second. For a time, that is how many threads were stalled on average.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Rate {
    /// As last measured, without smoothing.
    pub latest: f32,
    pub now: f32,
    pub lasting: f32,
}

impl Rate {
    /// Sets the rate that holds until the next measurement.
    pub fn measure(&mut self, gain: f64, over: Duration) {
        if !over.is_zero() {
            self.latest = (gain / over.as_secs_f64()) as f32;
        }
    }

    pub fn advance(&mut self, weights: Weights) {
        for (average, weight) in
            [(&mut self.now, weights.now), (&mut self.lasting, weights.lasting)]
        {
            *average += (self.latest - *average) * weight;
            // Reaching zero lets idle cgroups be skipped.
            if *average < 1e-5 {
                *average = 0.0;
            }
        }
    }

    /// Takes what was gained since the last sample.
    pub fn record(&mut self, gain: f64, weights: Weights) {
        self.measure(gain, weights.elapsed);
        self.advance(weights);
    }

    pub fn over(self, horizon: Horizon) -> f64 {
        f64::from(if horizon == Horizon::Now { self.now } else { self.lasting })
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}
