//! tonic's protobuf codec, but decoding from a plain slice. Through tonic's own buffer, every field pays for
//! calls that cannot be inlined, and a large snapshot has a hundred thousand fields.

use std::{marker::PhantomData, sync::Arc};

use prost::{
    DecodeError, Message,
    bytes::{Buf, BufMut, Bytes},
    encoding::{DecodeContext, WireType, skip_field},
};
use tonic::{
    Status,
    codec::{self, DecodeBuf},
};
use tonic_prost::ProstEncoder;

pub struct Codec<Sent, Received>(PhantomData<(Sent, Received)>);

pub struct Decoder<M>(PhantomData<M>);

impl<Sent, Received> Default for Codec<Sent, Received> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<Sent: Message + 'static, Received: Message + Default + 'static> codec::Codec for Codec<Sent, Received> {
    type Encode = Sent;
    type Decode = Received;
    type Encoder = ProstEncoder<Sent>;
    type Decoder = Decoder<Received>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(Default::default())
    }

    fn decoder(&mut self) -> Self::Decoder {
        Decoder(PhantomData)
    }
}

impl<M: Message + Default> codec::Decoder for Decoder<M> {
    type Item = M;
    type Error = Status;

    fn decode(&mut self, buffer: &mut DecodeBuf<'_>) -> Result<Option<M>, Status> {
        // tonic has the whole message in one piece, so this copies nothing.
        let encoded = buffer.copy_to_bytes(buffer.remaining());
        M::decode(&encoded[..]).map(Some).map_err(|error| {
            // The source tells a client that the failure arose on its side, and is not the server's verdict.
            let mut status = Status::internal(error.to_string());
            status.set_source(Arc::new(error));
            status
        })
    }
}

/// A message that is already encoded, so that it can be sent again without being copied or kept decoded.
#[derive(Debug, Clone)]
pub struct Encoded(pub Bytes);

impl Message for Encoded {
    fn encode_raw(&self, buffer: &mut impl BufMut) {
        buffer.put_slice(&self.0);
    }

    fn encoded_len(&self) -> usize {
        self.0.len()
    }

    /// It is only ever sent, so it knows no field.
    fn merge_field(
        &mut self,
        tag: u32,
        wire_type: WireType,
        buffer: &mut impl Buf,
        context: DecodeContext,
    ) -> Result<(), DecodeError> {
        skip_field(wire_type, tag, buffer, context)
    }

    fn clear(&mut self) {
        self.0.clear();
    }
}
