//! Stands in for the Prometheus operator, which no package provides.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::control_plane::ControlPlane;

/// Makes the API server take PodMonitors and PrometheusRules, of any shape.
pub fn add_kinds(plane: &ControlPlane) -> Result<()> {
    for kind in ["PodMonitor", "PrometheusRule"] {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        plane.apply(json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.monitoring.coreos.com")},
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{
                    "name": "v1", "served": true, "storage": true,
                    "schema": {"openAPIV3Schema": schema},
                }],
            },
        }))?;
    }
    plane.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).map(drop)
}

/// The scrape job for a PodMonitor, with the target labels that the operator adds
/// before the monitor's own relabelling.
pub fn scrape_job(monitor: &Value) -> Result<Value> {
    let (namespace, spec) = (&monitor["metadata"]["namespace"], &monitor["spec"]);
    let endpoint = &spec["podMetricsEndpoints"][0];
    let meta = |name: &str| [format!("__meta_kubernetes_{}", name.replace(['.', '/'], "_"))];
    let keep =
        |name: &str, value| json!({"action": "keep", "source_labels": meta(name), "regex": value});
    let copy = |name, label| json!({"source_labels": meta(name), "target_label": label});

    let selector = spec["selector"]["matchLabels"].as_object().context("no selector")?;
    let mut steps: Vec<_> =
        selector.iter().map(|(label, value)| keep(&format!("pod_label_{label}"), value)).collect();
    steps.extend([
        keep("pod_container_port_name", &endpoint["port"]),
        copy("namespace", "namespace"),
        copy("pod_name", "pod"),
        copy("pod_container_name", "container"),
        copy("pod_container_port_name", "endpoint"),
    ]);
    let own = endpoint["relabelings"].to_string().replace("Label", "_label");
    steps.extend(serde_json::from_str::<Vec<Value>>(&own)?);
    Ok(json!({
        "job_name": "podMonitor/0",
        "scrape_interval": endpoint["interval"],
        "honor_labels": endpoint["honorLabels"],
        "kubernetes_sd_configs": [{"role": "pod", "namespaces": {"names": [namespace]}}],
        "relabel_configs": steps,
    }))
}
