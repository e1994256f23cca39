//! Field codecs for the types that go into recordings.

use std::sync::Arc;

use minicbor::{
    Decode, Decoder, Encode, Encoder,
    decode::Error,
    encode::{Error as EncodeError, Write},
};

/// The most cgroups or disks in a recording's sample.
pub const MANY: usize = 32_768;
/// The longest of any other list.
pub const FEW: usize = 256;

// One byte of input can decode to hundreds, so each list has a longest length.

pub fn few<'b, C, T: Decode<'b, C>>(
    input: &mut Decoder<'b>,
    context: &mut C,
) -> Result<Vec<T>, Error> {
    list(input, context, FEW)
}

pub fn many<'b, C, T: Decode<'b, C>>(
    input: &mut Decoder<'b>,
    context: &mut C,
) -> Result<Vec<T>, Error> {
    list(input, context, MANY)
}

/// An array that an earlier release wrote shorter, or a later one longer.
pub fn padded<'b, C, T: Decode<'b, C> + Default, const N: usize>(
    input: &mut Decoder<'b>,
    context: &mut C,
) -> Result<[T; N], Error> {
    let mut items = few(input, context)?.into_iter();
    Ok(std::array::from_fn(|_| items.next().unwrap_or_default()))
}

fn list<'b, C, T: Decode<'b, C>>(
    input: &mut Decoder<'b>,
    context: &mut C,
    longest: usize,
) -> Result<Vec<T>, Error> {
    let length = input.array()?.filter(|&length| length <= longest as u64);
    let mut items = Vec::new();
    for _ in 0..length.ok_or_else(|| Error::message("a list is too long"))? {
        let start = input.position();
        match T::decode(input, context) {
            // Such as a kind of warning that a later release added.
            Err(error) if error.is_unknown_variant() => {
                input.set_position(start);
                input.skip()?;
            }
            item => items.push(item?),
        }
    }
    Ok(items)
}

pub mod arc {
    use super::*;

    pub fn encode<C, T: Encode<C>, W: Write>(
        value: &Arc<T>,
        out: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), EncodeError<W::Error>> {
        T::encode(value, out, context)
    }

    pub fn decode<'b, C, T: Decode<'b, C>>(
        input: &mut Decoder<'b>,
        context: &mut C,
    ) -> Result<Arc<T>, Error> {
        T::decode(input, context).map(Arc::new)
    }
}

pub mod optional_arc {
    use super::*;

    pub fn encode<C, T: Encode<C>, W: Write>(
        value: &Option<Arc<T>>,
        out: &mut Encoder<W>,
        context: &mut C,
    ) -> Result<(), EncodeError<W::Error>> {
        value.as_deref().encode(out, context)
    }

    pub fn decode<'b, C, T: Decode<'b, C>>(
        input: &mut Decoder<'b>,
        context: &mut C,
    ) -> Result<Option<Arc<T>>, Error> {
        Ok(Option::<T>::decode(input, context)?.map(Arc::new))
    }
}
