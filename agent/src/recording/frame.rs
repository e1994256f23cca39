//! The outer layer of a recording: blocks, each compressed and checksummed alone.
//! So recordings can be concatenated, and damage costs only the block that it hits.

use std::io::{self, Read};

use anyhow::{Result, bail, ensure};
use memchr::memmem;

/// No UTF-8 text holds these bytes, so no name can pass for a header.
pub const MAGIC: [u8; 8] = *b"\xff\xfeFSHOCK";
const VERSION: u16 = 1;

/// The magic, version, content, payload length, payload CRC and header CRC. Every
/// version keeps this layout, so that an old reader can tell a newer format.
const HEADER_BYTES: usize = 24;

const LARGEST_PAYLOAD: usize = 16 << 20;
pub const LARGEST_CONTENT: usize = 64 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Content {
    Checkpoint = 1,
    Samples = 2,
}

pub fn encode(content: Content, bytes: &[u8]) -> io::Result<Vec<u8>> {
    let payload = zstd::bulk::compress(bytes, 1)?;
    if bytes.len() > LARGEST_CONTENT || payload.len() > LARGEST_PAYLOAD {
        return Err(io::Error::other("a block is too large to record"));
    }
    Ok(wrap(VERSION, content as u16, payload.len() as u32, &payload))
}

pub fn wrap(version: u16, content: u16, length: u32, payload: &[u8]) -> Vec<u8> {
    let checksum = crc32fast::hash(payload);
    let mut frame = [
        &MAGIC[..],
        &version.to_le_bytes(),
        &content.to_le_bytes(),
        &length.to_le_bytes(),
        &checksum.to_le_bytes(),
    ]
    .concat();
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    frame.extend(payload);
    frame
}

pub enum Frame {
    Intact(Content, Vec<u8>),
    Damaged,
}

/// Splits a stream into frames.
pub struct Frames<R> {
    input: R,
    buffer: Vec<u8>,
    /// Where the unread part of the buffer starts.
    start: usize,
    /// How much of the stream has been returned.
    pub position: u64,
    /// Something has shown the stream to be a recording.
    recognised: bool,
}

impl<R: Read> Frames<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: Vec::new(), start: 0, position: 0, recognised: false }
    }

    /// Fails on a foreign file, a newer format or a failed read.
    pub fn next(&mut self) -> Result<Option<Frame>> {
        if self.peek(1)?.is_empty() {
            return Ok(None);
        }
        if let Some(header) = self.header()?
            && let Some(frame) = self.frame(&header)?
        {
            return Ok(Some(frame));
        }
        self.skip_to_next_header()?;
        Ok(Some(Frame::Damaged))
    }

    /// Fails as `next` does, but reads no more than it must.
    pub fn recognise(mut self) -> Result<()> {
        if self.header()?.is_none() && self.next()?.is_some() {
            self.header()?;
        }
        Ok(())
    }

    fn header(&mut self) -> Result<Option<Header>> {
        let head = self.peek(HEADER_BYTES)?;
        let header = Header::parse(head);
        self.recognised |= head.starts_with(&MAGIC) || MAGIC.starts_with(head);
        if let Some(Header { version, .. }) = header {
            ensure!(
                version <= VERSION,
                "it has format {version}, and this foreshock reads up to format {VERSION}; use a newer one"
            );
        }
        Ok(header)
    }

    fn frame(&mut self, header: &Header) -> io::Result<Option<Frame>> {
        if header.length > LARGEST_PAYLOAD {
            return Ok(None);
        }
        let payload = &self.peek(HEADER_BYTES + header.length)?[HEADER_BYTES..];
        // A header inside the payload shows that the block was cut. Looking for it
        // first keeps a run of false lengths from costing a checksum each.
        if payload.len() < header.length
            || memmem::find(payload, &MAGIC).is_some()
            || crc32fast::hash(payload) != header.checksum
        {
            return Ok(None);
        }
        let content = [Content::Checkpoint, Content::Samples]
            .into_iter()
            .find(|content| *content as u16 == header.content);
        let size = zstd::zstd_safe::get_frame_content_size(payload).ok().flatten();
        let bytes = size
            .filter(|&size| size <= LARGEST_CONTENT as u64)
            .and_then(|size| zstd::bulk::decompress(payload, size as usize).ok());
        self.consume(HEADER_BYTES + header.length);
        Ok(Some(
            content
                .zip(bytes)
                .map_or(Frame::Damaged, |(content, bytes)| Frame::Intact(content, bytes)),
        ))
    }

    fn skip_to_next_header(&mut self) -> Result<()> {
        const CHUNK: usize = 64 << 10;
        // A reset can leave a file whose blocks were never written, which reads as zeros.
        let mut only_zeros = true;
        loop {
            let chunk = self.peek(CHUNK)?;
            let found = memmem::find(&chunk[1..], &MAGIC).map(|at| at + 1);
            let is_last = chunk.len() < CHUNK;
            let passed = found.unwrap_or(if is_last { chunk.len() } else { CHUNK - MAGIC.len() });
            only_zeros &= chunk[..passed].iter().all(|&byte| byte == 0);
            self.consume(passed);
            // The magic alone could be data, as it is in this program's own binary.
            self.recognised |= found.is_some() && Header::parse(self.peek(HEADER_BYTES)?).is_some();
            let is_end = found.is_none() && is_last;
            if !self.recognised
                && ((is_end && !only_zeros)
                    || self.position > (HEADER_BYTES + LARGEST_PAYLOAD) as u64)
            {
                bail!("it is not a Foreshock recording");
            }
            if is_end || (found.is_some() && self.recognised) {
                return Ok(());
            }
        }
    }

    /// The next `length` bytes, or as many as there are.
    fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        let missing = length.saturating_sub(self.buffer.len() - self.start);
        if missing > 0 {
            // Moving the rest only when it is the smaller half keeps the work linear.
            if self.start > self.buffer.len() / 2 {
                self.buffer.drain(..std::mem::take(&mut self.start));
            }
            self.input.by_ref().take(missing as u64).read_to_end(&mut self.buffer)?;
        }
        let unread = &self.buffer[self.start..];
        Ok(&unread[..length.min(unread.len())])
    }

    fn consume(&mut self, length: usize) {
        self.start += length;
        self.position += length as u64;
    }
}

struct Header {
    version: u16,
    content: u16,
    length: usize,
    checksum: u32,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let word = |at: usize| Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?));
        let is_intact = word(20)? == crc32fast::hash(&bytes[..20]) && bytes.starts_with(&MAGIC);
        let (version, content) = (word(8)? as u16, (word(8)? >> 16) as u16);
        is_intact.then_some(Self {
            version,
            content,
            length: word(12)? as usize,
            checksum: word(16)?,
        })
    }
}
