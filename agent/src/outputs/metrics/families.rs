//! Writes one family of series at a time. A family without series is left out.

use std::fmt;

use prometheus_client::{
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{counter::ConstCounter, gauge::ConstGauge},
};

pub type Labels<'a> = Vec<(&'a str, &'a str)>;

pub struct Families<'a>(pub DescriptorEncoder<'a>);

impl Families<'_> {
    pub fn gauges<'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'l>, f64)>,
    ) -> fmt::Result {
        self.family(
            name,
            help,
            series.into_iter().map(|(labels, value)| (labels, ConstGauge::new(value))),
        )
    }

    pub fn counters<'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'l>, f64)>,
    ) -> fmt::Result {
        self.family(
            name,
            help,
            series.into_iter().map(|(labels, value)| (labels, ConstCounter::new(value))),
        )
    }

    fn family<'l>(
        &mut self,
        name: &str,
        help: &str,
        series: impl Iterator<Item = (Labels<'l>, impl EncodeMetric)>,
    ) -> fmt::Result {
        let mut series = series.peekable();
        let Some((_, first)) = series.peek() else { return Ok(()) };
        let mut family = self.0.encode_descriptor(name, help, None, first.metric_type())?;
        series.try_for_each(|(labels, metric)| metric.encode(family.encode_family(&labels)?))
    }
}

/// A series without labels, if its value is known.
pub fn single<'a>(value: Option<f64>) -> Option<(Labels<'a>, f64)> {
    value.map(|value| (Vec::new(), value))
}
