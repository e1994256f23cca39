//! `/recording`. It reads the record folder, which can hang, so downloads have threads
//! of their own. These start with the agent, since later there may be no PID left.

use std::{
    io::{self, Write},
    sync::mpsc::{SyncSender, sync_channel},
    time::Duration,
};

use anyhow::Result;
use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::{runtime::Handle, sync::mpsc};
use tokio_stream::wrappers::ReceiverStream;

use crate::{recording::Recorder, runtime::threads};

const THREADS: usize = 2;
const CHUNK_BYTES: usize = 64 * 1024;

/// A client that reads nothing for this long gives up its place.
const STALLED_CLIENT: Duration = Duration::from_secs(30);

/// Each thread takes a download only while it is idle. There are none without a recorder.
#[derive(Clone)]
pub struct Downloads(Vec<SyncSender<Pipe>>);

impl Downloads {
    pub fn start(recorder: Option<&Recorder>) -> Result<Self> {
        let spawn = |recorder: Recorder| {
            let (sender, requests) = sync_channel(0);
            let serve = move || requests.into_iter().for_each(|pipe| copy(&recorder, pipe));
            threads::spawn("download", serve).map(|()| sender)
        };
        let threads = recorder.into_iter().cycle().take(THREADS).cloned().map(spawn);
        Ok(Self(threads.collect::<Result<_>>()?))
    }

    pub async fn serve(self) -> Response {
        if self.0.is_empty() {
            return (
                StatusCode::NOT_FOUND,
                "this agent does not record; start it with --record-dir\n",
            )
                .into_response();
        }
        let (chunks, body) = mpsc::channel(2);
        let pipe = Pipe { chunks, runtime: Handle::current() };
        if !self.0.iter().any(|thread| thread.try_send(pipe.clone()).is_ok()) {
            return (
                StatusCode::SERVICE_UNAVAILABLE,
                "other downloads are under way; try again later\n",
            )
                .into_response();
        }
        let headers = [
            (header::CONTENT_TYPE, "application/octet-stream"),
            (header::CONTENT_DISPOSITION, "attachment; filename=\"node.foreshock\""),
        ];
        (headers, Body::from_stream(ReceiverStream::new(body))).into_response()
    }
}

fn copy(recorder: &Recorder, pipe: Pipe) {
    let mut out = io::BufWriter::with_capacity(CHUNK_BYTES, pipe);
    let copied = recorder.copy_to(&mut out).and_then(|()| out.flush());
    if let (Err(error), (pipe, _)) = (copied, out.into_parts()) {
        // This breaks the connection, so that a part never passes for the whole. It
        // waits for the client, but not on this thread.
        pipe.runtime.spawn(async move { pipe.chunks.send(Err(error)).await });
    }
}

#[derive(Clone)]
struct Pipe {
    chunks: mpsc::Sender<io::Result<Vec<u8>>>,
    runtime: Handle,
}

impl io::Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent =
            self.runtime.block_on(self.chunks.send_timeout(Ok(bytes.to_vec()), STALLED_CLIENT));
        sent.map(|()| bytes.len()).map_err(|_| io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
