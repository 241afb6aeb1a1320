//! Receives a multipart form, within the limits on size, memory and time.

use std::convert::Infallible;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::StatusCode;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::CONTENT_TYPE;
use hyper::http::request::Parts;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, timeout_at};

use crate::limits;
use crate::reply::Refusal;

pub struct Form {
    fields: Vec<(String, Bytes)>,
    /// Its share of the memory for bodies, which must be kept for as long as any of its fields.
    pub room: OwnedSemaphorePermit,
}

impl Form {
    pub async fn receive(request: &Parts, body: Incoming, room: &Arc<Semaphore>) -> Result<Self, Refusal> {
        if body.size_hint().lower() > limits::BODY_BYTES as u64 {
            return Err(too_large());
        }
        let content_type = request.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let boundary = multer::parse_boundary(content_type.unwrap_or_default()).map_err(|_| {
            Refusal::bad_request("send multipart/form-data, with the picture in a field named image")
        })?;
        let (bytes, room) = read(body, room).await?;
        Ok(Self { fields: split(bytes.into(), boundary).await?, room })
    }

    pub fn field(&self, name: &str) -> Option<&Bytes> {
        self.fields.iter().find(|(found, _)| found == name).map(|(_, value)| value)
    }
}

fn too_large() -> Refusal {
    Refusal::new(
        StatusCode::PAYLOAD_TOO_LARGE,
        format!("the body is over the limit of {} MiB", limits::BODY_BYTES >> 20),
    )
}

/// Room is taken as bytes arrive, so a client that only announces a large body holds none.
async fn read(mut body: Incoming, room: &Arc<Semaphore>) -> Result<(Vec<u8>, OwnedSemaphorePermit), Refusal> {
    let take = |bytes: usize| {
        let permit = room.clone().try_acquire_many_owned(bytes as u32);
        permit.map_err(|_| Refusal::busy("too many large pictures are arriving at once"))
    };
    let (mut bytes, mut taken, deadline) = (Vec::new(), take(0)?, Instant::now() + limits::UPLOAD);
    loop {
        let next = timeout_at(deadline.min(Instant::now() + limits::IDLE), body.frame()).await;
        let frame =
            match next.map_err(|_| Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body came too slowly"))? {
                Some(frame) => {
                    frame.map_err(|error| Refusal::bad_request(format!("the body is broken: {error}")))?
                }
                None => return Ok((bytes, taken)),
            };
        let Some(piece) = frame.data_ref() else { continue };
        if bytes.len() + piece.len() > limits::BODY_BYTES {
            return Err(too_large());
        }
        taken.merge(take(piece.len())?);
        bytes.extend_from_slice(piece);
    }
}

async fn split(body: Bytes, boundary: String) -> Result<Vec<(String, Bytes)>, Refusal> {
    let malformed = |error: multer::Error| Refusal::bad_request(format!("the form is malformed: {error}"));
    let mut form = multer::Multipart::new(futures_util::stream::iter([Ok::<_, Infallible>(body)]), boundary);
    let mut fields = Vec::new();
    while let Some(field) = form.next_field().await.map_err(malformed)? {
        if fields.len() == limits::FORM_FIELDS {
            return Err(Refusal::bad_request(format!("the form has over {} fields", limits::FORM_FIELDS)));
        }
        fields.push((field.name().unwrap_or_default().to_owned(), field.bytes().await.map_err(malformed)?));
    }
    Ok(fields)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// .NET's clients leave a field's name unquoted.
    fn form_of(value: &[u8]) -> Vec<u8> {
        [
            b"--edge\r\nContent-Disposition: form-data; name=image; filename=a.jpg\r\n\r\n",
            value,
            b"\r\n--edge--\r\n",
        ]
        .concat()
    }

    fn fields(body: Vec<u8>) -> Result<Vec<(String, Bytes)>, Refusal> {
        split(body.into(), "edge".into()).now_or_never().expect("a whole body leaves nothing to wait for")
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_value_comes_out_whole_or_not_at_all(value in "[-\r\nedg\0]{0,12}", cut: usize, hit: (usize, u8)) {
            let (mut body, whole) = (form_of(value.as_bytes()), vec![("image".into(), Bytes::from(value))]);
            prop_assert_eq!(&fields(body.clone()).unwrap(), &whole);
            prop_assert!(fields(body[..cut % body.len()].to_vec()).map_or(true, |found| found == whole));
            let at = hit.0 % body.len();
            body[at] = hit.1;
            prop_assert!(fields(body).map_or(true, |found| found.len() <= 1));
        }
    }
}
