//! `/recording`. It reads the record folder, which can hang, so each download has a
//! thread of its own.

use std::{io, thread, time::Duration};

use axum::{
    body::Body,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, mpsc},
};
use tokio_stream::wrappers::ReceiverStream;

use crate::recording::Recorder;

static DOWNLOADS: Semaphore = Semaphore::const_new(2);

const STACK_BYTES: usize = 256 * 1024;
const CHUNK_BYTES: usize = 64 * 1024;

/// A client that reads nothing for this long gives up its place.
const STALLED_CLIENT: Duration = Duration::from_secs(30);

pub async fn serve(recorder: Option<Recorder>) -> Response {
    let Some(recorder) = recorder else {
        return (StatusCode::NOT_FOUND, "this agent does not record; start it with --record-dir\n")
            .into_response();
    };
    let (chunks, body) = mpsc::channel(2);
    let pipe = Pipe { chunks, runtime: Handle::current() };
    let started = DOWNLOADS.try_acquire().ok().and_then(|place| {
        let copy = move || {
            let mut out = io::BufWriter::with_capacity(CHUNK_BYTES, pipe.clone());
            if let Err(error) = recorder.copy_to(&mut out).and_then(|()| io::Write::flush(&mut out))
            {
                // This breaks the connection, so that a part never passes for the whole.
                drop(place);
                let _ = pipe.chunks.blocking_send(Err(error));
            }
        };
        thread::Builder::new().name("download".into()).stack_size(STACK_BYTES).spawn(copy).ok()
    });
    if started.is_none() {
        return (
            StatusCode::SERVICE_UNAVAILABLE,
            "no further download can start now; try again later\n",
        )
            .into_response();
    }
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"node.foreshock\""),
    ];
    (headers, Body::from_stream(ReceiverStream::new(body))).into_response()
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
