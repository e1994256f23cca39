//! The format under damage, and the recorder on a real folder.

use std::{os::unix::fs::PermissionsExt, sync::Arc};

use proptest::prelude::*;

use super::{
    Break, Encoder, Recorder,
    block::{Origin, append},
    frame::{self, Content},
    queue::Shared,
};
use crate::{
    engine::Engine,
    replay::{Replay, Step, recover},
    sample::{
        Cgroup, CgroupId, CgroupInfo, Counter, Detail, Memory, MemoryBreakdown, Sample, Workload,
        units::{Bytes, Threads, Uptime, WallTime},
    },
    snapshot::Event,
};

/// `/leak` takes 10 MiB a second from the 40th on. A neighbour comes and goes.
fn sample(second: u64) -> Sample {
    let at = Uptime::from_secs(1000 + second);
    let cgroup = |id: u64, depth, path: &str, anon: Bytes| {
        let info = CgroupInfo {
            id: CgroupId(id),
            depth,
            workload: Arc::new(Workload::at_path(path)),
            ..CgroupInfo::default()
        };
        let detail = Detail {
            read_at: at,
            own: MemoryBreakdown { anon, ..MemoryBreakdown::default() },
            is_estimate: false,
        };
        let mut cgroup = Cgroup {
            info: Arc::new(info),
            usage: Some(anon),
            detail: Some(detail),
            ..Cgroup::default()
        };
        cgroup.counters.add(Counter::WaitIo, second % 50);
        cgroup
    };
    let anon = Bytes::mib(10 * second.saturating_sub(40));
    let mut cgroups = vec![cgroup(1, 0, "/", Bytes::ZERO), cgroup(2, 1, "/leak", anon)];
    cgroups.extend((second % 7 < 3).then(|| cgroup(3 + second / 7, 1, "/job", Bytes(second))));
    let (total, breakdown) =
        (Bytes::mib(1000), MemoryBreakdown { anon, ..MemoryBreakdown::default() });
    let memory = Memory { total, free: total - anon, breakdown, ..Memory::default() };
    Sample { at, wall: WallTime(second), memory: Some(memory), cgroups, ..Sample::default() }
}

fn step(encoder: &mut Encoder, engine: &mut Engine, sample: &Sample) -> Vec<Event> {
    encoder.before(sample, &engine.history, &engine.tracker.incidents);
    let events = engine.step(sample);
    encoder.after(sample, &engine.tracker.incidents, &events);
    events.iter().map(Event::of).collect()
}

struct Block {
    content: Content,
    bytes: Vec<u8>,
    frame: Vec<u8>,
    seconds: std::ops::Range<u64>,
}

/// A new segment starts after the 100th second. Also returns the live events.
fn record(seconds: u64) -> (Vec<Block>, Vec<Event>) {
    let shared = Arc::new(Shared::default());
    let (mut encoder, mut engine, mut events) =
        (Encoder::new(shared.clone(), Origin::default()), Engine::default(), Vec::new());
    let mut written = Vec::new();
    for second in 0..seconds {
        written.extend(shared.lock().waiting.drain(..));
        shared.lock().wants_checkpoint |= second == 100;
        events.extend(step(&mut encoder, &mut engine, &sample(second)));
    }
    let mut queue = shared.lock();
    queue.seal(false);
    let mut next = 0;
    let blocks = written.iter().chain(&queue.waiting).map(|block| {
        next += block.samples;
        let frame = frame::encode(block.content, &block.bytes).unwrap();
        Block {
            content: block.content,
            bytes: block.bytes.clone(),
            frame,
            seconds: next - block.samples..next,
        }
    });
    (blocks.collect(), events)
}

fn join(blocks: &[Block]) -> Vec<u8> {
    blocks.iter().flat_map(|block| block.frame.clone()).collect()
}

#[derive(Default)]
struct Played {
    samples: Vec<Sample>,
    events: Vec<Event>,
    skipped_bytes: usize,
}

fn play(bytes: &[u8]) -> anyhow::Result<Played> {
    let mut played = Played::default();
    Replay::default().play(bytes, &mut |item| match item {
        Step::Sample { sample, replayed, .. } => {
            played.samples.push(sample.clone());
            played.events.extend(replayed.iter().map(Event::of));
        }
        Step::Break(Break::Skipped(bytes)) => played.skipped_bytes += bytes.count(),
        _ => {}
    })?;
    Ok(played)
}

#[test]
fn replay_is_exact_from_the_start_and_from_a_checkpoint() {
    let (blocks, live) = record(135);
    let whole = play(&join(&blocks)).unwrap();
    assert_eq!(whole.samples, (0..135).map(sample).collect::<Vec<_>>());
    assert_eq!((live.len(), &whole.events), (3, &live));

    let second_segment =
        blocks.iter().rposition(|block| block.content == Content::Checkpoint).unwrap();
    assert_eq!(play(&join(&blocks[second_segment..])).unwrap().events, live[2..]);
}

#[test]
fn a_step_of_the_wall_clock_changes_no_finding() {
    let (mut steady, mut stepped) = (Engine::default(), Engine::default());
    let findings = |engine: &Engine| {
        engine.tracker.incidents.iter().map(|incident| incident.finding.clone()).collect::<Vec<_>>()
    };
    for second in 0..135 {
        steady.step(&sample(second));
        stepped.step(&Sample { wall: WallTime(second % 30 * 86_400), ..sample(second) });
        assert_eq!(findings(&steady), findings(&stepped));
    }
    assert!(!findings(&steady).is_empty());
}

#[test]
fn a_cut_at_any_byte_keeps_every_whole_block() {
    let (blocks, _) = record(45);
    let bytes = join(&blocks);
    let (mut whole_bytes, mut whole_samples) = (0, 0);
    for block in &blocks {
        for rest in 0..block.frame.len() {
            let played = play(&bytes[..whole_bytes + rest]).unwrap();
            assert_eq!((played.samples.len() as u64, played.skipped_bytes), (whole_samples, rest));
        }
        (whole_bytes, whole_samples) = (whole_bytes + block.frame.len(), block.seconds.end);
    }
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn damage_costs_only_the_block_that_it_hits(which: prop::sample::Index, at: prop::sample::Index, flip in 1..=255u8, cut: bool) {
        let (mut blocks, _) = record(120);
        let block = which.get_mut(&mut blocks);
        let at = at.index(block.frame.len());
        if cut { block.frame.truncate(at) } else { block.frame[at] ^= flip }
        let (lost, length) = (block.seconds.clone(), block.frame.len());

        let played = play(&join(&blocks)).unwrap();
        prop_assert_eq!(played.samples, (0..120).filter(|second| !lost.contains(second)).map(sample).collect::<Vec<_>>());
        prop_assert_eq!(played.skipped_bytes, length);
    }

    #[test]
    fn hostile_content_under_a_valid_checksum_spares_the_other_blocks(
        which: prop::sample::Index,
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
    ) {
        let (mut blocks, _) = record(120);
        let block = which.get_mut(&mut blocks);
        for (at, byte) in edits {
            *at.get_mut(&mut block.bytes) = byte;
        }
        block.frame = frame::encode(block.content, &block.bytes).unwrap();
        let others = 120 - block.seconds.clone().count();
        prop_assert!(play(&join(&blocks)).unwrap().samples.len() >= others);
    }
}

#[test]
fn hostile_lengths_are_skipped() {
    let claims_4_gib = frame::wrap(1, 2, u32::MAX, b"x");
    let bomb = zstd::bulk::compress(&vec![0; frame::LARGEST_CONTENT + 1], 1).unwrap();
    let mut endless_list = Vec::new();
    append(&mut endless_list, Origin::default());
    endless_list.extend(b"\xa1\x02\x9b\x7f\xff\xff\xff\xff\xff\xff\xff");
    for bytes in [
        claims_4_gib,
        frame::wrap(1, 2, bomb.len() as u32, &bomb),
        frame::encode(Content::Samples, &endless_list).unwrap(),
    ] {
        assert_eq!(play(&bytes).unwrap().skipped_bytes, bytes.len());
    }
}

#[test]
fn a_small_file_cannot_make_an_endless_log() {
    let mut stops = Vec::new();
    append(&mut stops, Origin::default());
    (0..100_000).for_each(|_| append(&mut stops, super::block::Entry::default()));
    let block = frame::encode(Content::Samples, &stops).unwrap();
    for (blocks, is_too_large) in [(1, false), (300, true)] {
        let mut log = crate::outputs::replay_log::ReplayLog::default();
        Replay::default().play(&block.repeat(blocks)[..], &mut |item| log.note(item, "")).unwrap();
        assert_eq!((log.is_too_large(), log.skipped.len()), (is_too_large, 1));
    }
}

#[test]
fn a_field_from_a_later_release_is_passed_over_and_a_missing_one_is_unknown() {
    // {0: 7, 1: 9, 99: "new"}, and {0: 7}
    let later: crate::sample::Tasks =
        minicbor::decode(b"\xa3\x00\x07\x01\x09\x18\x63\x63new").unwrap();
    let earlier: crate::sample::Tasks = minicbor::decode(b"\xa1\x00\x07").unwrap();
    assert_eq!((later.threads, later.limit, earlier.limit), (Threads(7), Some(Threads(9)), None));
}

#[test]
fn a_disk_that_takes_nothing_costs_bounded_memory_and_the_loss_is_counted() {
    let shared = Arc::new(Shared::default());
    let (mut encoder, mut engine) =
        (Encoder::new(shared.clone(), Origin::default()), Engine::default());
    (0..30_000).for_each(|second| drop(step(&mut encoder, &mut engine, &sample(second))));
    let queue = shared.lock();
    let kept = || queue.waiting.iter().map(|block| &**block).chain(&queue.open);
    assert!(kept().map(|block| block.bytes.len()).sum::<usize>() < 4 << 20);
    assert!(queue.state.dropped_samples > 0);
    assert_eq!(
        queue.state.dropped_samples + kept().map(|block| block.samples).sum::<u64>(),
        30_000
    );
}

#[test]
fn the_cap_wins_and_only_our_own_files_go() {
    let folder = tempfile::tempdir().unwrap();
    let strangers = [
        ("0000000001.foreshock", b"notes".to_vec()),
        ("0000000002.foreshock", frame::wrap(2, 1, 0, b"")),
        ("x", vec![1]),
    ];
    for (name, bytes) in &strangers {
        std::fs::write(folder.path().join(name), bytes).unwrap();
    }
    let cap = Bytes::kib(64);
    let (mut engine, recorder, mut encoder) =
        Recorder::start(folder.path().to_owned(), cap, None, recover).unwrap();
    (0..3000).for_each(|second| drop(step(&mut encoder, &mut engine, &sample(second))));
    // Each call waits only so long for the disk.
    let is_stopped =
        |bytes: &[u8]| play(bytes).is_ok_and(|played| played.samples.last() == Some(&sample(2999)));
    let ours = || {
        let files = folder.path().read_dir().unwrap().flatten();
        files
            .filter(|file| strangers.iter().all(|(name, _)| file.file_name() != *name))
            .map(|file| file.path())
    };
    for _ in 0..20 {
        recorder.finish();
    }
    assert!(ours().any(|path| is_stopped(&std::fs::read(path).unwrap())));

    assert!(ours().map(|path| path.metadata().unwrap().len()).sum::<u64>() <= cap.0);
    assert!(ours().all(|path| path.metadata().unwrap().permissions().mode() & 0o777 == 0o600));
    for (name, bytes) in &strangers {
        assert_eq!(&std::fs::read(folder.path().join(name)).unwrap(), bytes);
    }
}
