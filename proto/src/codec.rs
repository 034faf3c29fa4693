//! tonic's protobuf codec, but decoding from a plain slice. Through tonic's own buffer, every field pays for
//! calls that cannot be inlined, and a large snapshot has a hundred thousand fields.

use std::marker::PhantomData;

use prost::{Message, bytes::Buf};
use tonic::{
    Status,
    codec::{self, DecodeBuf},
};
use tonic_prost::ProstEncoder;

pub(crate) struct Codec<Sent, Received>(PhantomData<(Sent, Received)>);

pub(crate) struct Decoder<M>(PhantomData<M>);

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
        M::decode(&encoded[..]).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
