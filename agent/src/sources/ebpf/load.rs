//! Loads the embedded probes and attaches them.

use anyhow::{Context, Result};
use aya::{Ebpf, EbpfLoader, programs::RawTracePoint};
use foreshock_ebpf::ABSENT;

use super::{layout, maps::Plain};
use crate::sample::Problem;

/// Built by `cargo xtask ebpf`.
static OBJECT: &[u8] = aya::include_bytes_aligned!("probes.o");

pub const VERIFY: &str = "verify";

pub fn attach(memory_v1: bool) -> Result<Ebpf> {
    let kernel = layout::resolve(memory_v1)?;
    let mut ebpf = EbpfLoader::new()
        .override_global("LAYOUT", &Plain(kernel.layout), true)
        .load(OBJECT)
        .map_err(|error| explain(error.into()))?;

    let reclaim: &[_] = match kernel.layout.memcg_cgroup {
        ABSENT => &["direct"],
        _ => &["direct", "memcg"],
    };
    let reclaim =
        |edge| reclaim.iter().map(|kind| format!("mm_vmscan_{kind}_reclaim_{edge}")).collect();
    let on =
        |tracepoints: &[&str]| tracepoints.iter().map(|&name| name.to_owned()).collect::<Vec<_>>();
    let variant =
        |name: &str, has_queue| format!("{name}{}", if has_queue { "_after_queue" } else { "" });

    // Ends come first, so that no span opens before it can be closed.
    let mut programs = vec![
        (VERIFY.to_owned(), on(&[])),
        ("wait_end".to_owned(), on(&["sched_wakeup"])),
        ("reclaim_end".to_owned(), reclaim("end")),
        ("request_end".to_owned(), on(&["block_rq_complete"])),
        ("wait_begin".to_owned(), on(&["sched_switch"])),
        ("reclaim_begin".to_owned(), reclaim("begin")),
        (
            variant("request_begin", kernel.issue_has_queue),
            on(&["block_rq_insert", "block_rq_issue"]),
        ),
    ];
    if let Some(has_queue) = kernel.merge_has_queue {
        programs.insert(1, (variant("request_merge", has_queue), on(&["block_rq_merge"])));
    }
    for (name, tracepoints) in programs {
        let program: &mut RawTracePoint =
            ebpf.program_mut(&name).with_context(|| format!("no program {name}"))?.try_into()?;
        program.load().map_err(|error| explain(error.into()))?;
        for tracepoint in tracepoints {
            program
                .attach(&tracepoint)
                .with_context(|| format!("cannot attach to {tracepoint}"))?;
        }
    }
    Ok(ebpf)
}

fn explain(error: anyhow::Error) -> anyhow::Error {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| cause.raw_os_error() == Some(nix::libc::EPERM)) {
        let fix = "run as root, or with CAP_BPF and CAP_PERFMON \
            (before Linux 5.11 also with a memlock limit of 16 MiB)";
        return Problem::new("the kernel refused the probes").with_fix(fix).into();
    }
    error
}
