//! The user's file as UTF-8 that can be read more than once.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom},
    path::Path,
};

use anyhow::{Context, Result, bail};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytes;

/// The first bytes of files that people take for CSV, and what to do with each.
const OTHER_FORMATS: [(&[u8], &str); 5] = [
    (b"\xfd7zXZ", "it is packed with xz; unpack it, or pipe xzcat into `foreshock backtest -`"),
    (b"\x1f\x8b", "it is packed with gzip; unpack it, or pipe zcat into `foreshock backtest -`"),
    (b"\x28\xb5\x2f\xfd", "it is packed with zstd; unpack it first"),
    (b"PK\x03\x04", "it is a workbook or a zip archive; save the sheet as CSV"),
    (b"\xd0\xcf\x11\xe0", "it is an Excel workbook; save the sheet as CSV"),
];

pub struct TextFile(File);

impl TextFile {
    /// `-` is standard input. A pipe, and a file with a byte order mark, is copied to a temporary file.
    pub fn open(path: &Path) -> Result<Self> {
        let mut file =
            File::open(path).map(Some).or_else(|error| match path == Path::new("-") {
                true => Ok(None),
                false => Err(error),
            })?;
        let text = match &mut file {
            Some(file) if file.metadata()?.is_file() => Self(file.try_clone()?),
            Some(pipe) => Self::temporary(|copy| Ok(io::copy(pipe, copy).map(drop)?))?,
            None => Self::temporary(|copy| Ok(io::copy(&mut io::stdin(), copy).map(drop)?))?,
        };
        let mut start = Vec::new();
        text.from(0)?.take(8).read_to_end(&mut start)?;
        if let Some((_, advice)) = OTHER_FORMATS.iter().find(|(mark, _)| start.starts_with(mark)) {
            bail!("{advice}");
        }
        if Encoding::for_bom(&start).is_none() {
            return Ok(text);
        }
        let mut decoded = DecodeReaderBytes::new(text.from(0)?);
        Self::temporary(|copy| Ok(io::copy(&mut decoded, copy).map(drop)?))
    }

    fn temporary(fill: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<Self> {
        let mut copy = BufWriter::new(temporary_file()?);
        fill(&mut copy)?;
        Ok(Self(copy.into_inner()?))
    }

    /// Only the latest reader may be used, since they share the file's position.
    pub fn from(&self, offset: u64) -> io::Result<BufReader<&File>> {
        (&self.0).seek(SeekFrom::Start(offset))?;
        Ok(BufReader::with_capacity(64 << 10, &self.0))
    }

    pub fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    /// The number of the line on which a record ends that was read up to `offset`. The parser's
    /// own count is off after a blank line, and with CRLF.
    pub fn line_before(&self, offset: u64) -> io::Result<u64> {
        let (mut input, mut lines, mut last) = (self.from(0)?.take(offset), 0, b'\n');
        while let chunk @ [_, ..] = input.fill_buf()? {
            for &byte in chunk {
                lines += u64::from(last == b'\n' || (last == b'\r' && byte != b'\n'));
                last = byte;
            }
            let length = chunk.len();
            input.consume(length);
        }
        Ok(lines)
    }
}

pub fn temporary_file() -> Result<File> {
    tempfile::tempfile().with_context(|| {
        format!("cannot make a temporary file in {}; set TMPDIR", std::env::temp_dir().display())
    })
}
