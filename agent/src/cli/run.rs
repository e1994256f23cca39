//! `foreshock run`: starts the agent's parts in order, and stops on a signal.

use std::{
    net::{SocketAddr, TcpListener, ToSocketAddrs},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::builder::BoolishValueParser;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use crate::{
    cli::sampler::{OtherSources, Sampler},
    outputs::{
        alertmanager::{self, Push},
        download::Downloads,
        http,
        kubernetes::Reporter,
        log,
    },
    recording::Recorder,
    replay::recover,
    runtime::{locked_memory, privileges, remote::Health},
    sample::{Source, units::Bytes},
    sources::{
        Host, Sources, boot_id,
        kubernetes::{self, Api, Watcher},
    },
};

#[derive(clap::Args)]
pub struct Options {
    /// Where to serve HTTP; `:PORT` means every IPv4 address
    #[arg(long, env = "FORESHOCK_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:9747", value_parser = address)]
    listen: SocketAddr,

    /// Where the host's proc, sys and var/log are
    #[arg(long, env = "FORESHOCK_HOST_ROOT", value_name = "DIR", default_value = "/")]
    host_root: PathBuf,

    /// Work from procfs and cgroupfs alone
    #[arg(long, env = "FORESHOCK_NO_EBPF", value_parser = BoolishValueParser::new())]
    no_ebpf: bool,

    /// How many workloads get series of their own; the rest fold into `other`
    #[arg(long, env = "FORESHOCK_MAX_CGROUPS", value_name = "N", default_value_t = 50)]
    max_cgroups: usize,

    /// Record samples and warnings in this folder, and resume from it after a restart
    #[arg(long, env = "FORESHOCK_RECORD_DIR", value_name = "DIR")]
    record_dir: Option<PathBuf>,

    /// The most that the recording may take on disk
    #[arg(long, env = "FORESHOCK_RECORD_SIZE", value_name = "SIZE", default_value = "64MiB", value_parser = size)]
    record_size: Bytes,

    /// The node's name in alerts and in Kubernetes [default: the host's name]
    #[arg(long, env = "FORESHOCK_NODE_NAME", value_name = "NAME")]
    node_name: Option<String>,

    #[command(flatten)]
    alertmanager: Box<alertmanager::Options>,

    #[command(flatten)]
    kubernetes: Box<kubernetes::Options>,

    /// How log lines are written to standard error
    #[arg(
        long,
        env = "FORESHOCK_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: log::Format,

    /// The least level that is logged: error, warn or info
    #[arg(long, env = "FORESHOCK_LOG_LEVEL", value_name = "LEVEL", default_value = "info")]
    log_level: tracing::Level,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let text = text.trim();
    let full = if text.starts_with(':') { &format!("0.0.0.0{text}") } else { text };
    let resolved = full.to_socket_addrs().ok().and_then(|addresses| addresses.min());
    resolved.ok_or_else(|| "expected HOST:PORT, such as 127.0.0.1:9747".to_owned())
}

fn size(text: &str) -> Result<Bytes, String> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().filter(|size| size.0 >= 1_000_000);
    size.map(|size| Bytes(size.0))
        .ok_or_else(|| "expected a size of at least 1MB, such as 64MiB".to_owned())
}

/// The kubelet, too, goes by the host's name in lower case.
fn node_name(given: Option<&str>) -> Result<String> {
    Ok(match given.map(str::trim).filter(|name| !name.is_empty()) {
        Some(name) => name.to_owned(),
        None => nix::sys::utsname::uname()?.nodename().to_string_lossy().to_lowercase(),
    })
}

pub fn run(options: Options) -> Result<ExitCode> {
    locked_memory::prepare();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);

    let listener = TcpListener::bind(options.listen).with_context(|| {
        format!("cannot listen on {}; choose another address with --listen", options.listen)
    })?;
    listener.set_nonblocking(true)?;
    let listener = tokio::net::TcpListener::from_std(listener)?;

    let locked = locked_memory::lock_code();
    let host = Host::open(&options.host_root, !options.no_ebpf)?;
    let dropped = privileges::drop_unneeded(|| host.can_read_maps());
    let node = node_name(options.node_name.as_deref())?;
    let push = Push::prepare(&options.alertmanager, &node)?;
    let api = Api::connect(&options.kubernetes, &node)?;

    let (engine, recorder, encoder) = match options.record_dir {
        Some(folder) => {
            let (engine, recorder, encoder) =
                Recorder::start(folder, options.record_size, boot_id(&options.host_root), recover)?;
            (engine, Some(recorder), Some(encoder))
        }
        None => Default::default(),
    };
    locked_memory::lock_heap();

    let _flush = log::start(options.log_format, options.log_level);
    let address = listener.local_addr()?;
    info!(version = env!("CARGO_PKG_VERSION"), %address, "serving /metrics, /status and /healthz");
    if let Err(error) = locked {
        warn!(problem = format!("{error:#}"), "memory is not locked");
    }
    if let Err(error) = dropped {
        warn!(problem = format!("{error:#}"), "the agent keeps all its capabilities");
    }
    let downloads = Downloads::start(recorder.as_ref())?;
    let (watcher, writes) =
        (api.as_ref().map(Watcher::start).transpose()?, Health::new(Source::KubernetesWrites));
    let watches = watcher.as_ref().map(|watcher| watcher.health.clone());
    let remotes =
        [push.health.clone()].into_iter().chain(watches).chain([writes.clone()]).collect();
    let others = OtherSources { node, kubernetes: watcher, remotes };
    let latest = Sampler::new(Sources::start(host)?, others, engine, encoder, options.max_cgroups)
        .spawn()?;
    push.start(&latest)?;
    let has_condition = !options.kubernetes.no_node_condition;
    let reporter =
        api.map(|api| Reporter::start(api, has_condition, latest.clone(), writes)).transpose()?;

    let is_calm = || latest.borrow().warnings.iter().all(|it| !it.is_alarm());
    runtime.block_on(async {
        tokio::select! {
            () = http::serve(listener, latest.clone(), downloads) => {}
            () = locked_memory::trim_periodically(is_calm) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    info!("stopping");
    recorder.inspect(Recorder::finish);
    reporter.into_iter().for_each(Reporter::finish);
    Ok(ExitCode::SUCCESS)
}
