//! The last frames of a body whose token is no longer good.

use std::{
    collections::VecDeque,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use http_body::{Body, Frame};
use tokio::time::{Sleep, sleep};

use super::messages::Messages;
use crate::{BoxError, Refusal, layer::answer};

/// The most of an ordinary body that is read ahead to see whether it ends.
const READ_AHEAD_BYTES: usize = 1 << 20;
const READ_AHEAD_FRAMES: usize = 1024;
/// How long the rest of a gRPC message that has begun may take.
const MESSAGE_PATIENCE: Duration = Duration::from_secs(1);

type Next = Option<Result<Frame<Bytes>, BoxError>>;

pub(super) struct Ending {
    /// Taken from the inner body, and not sent.
    held: VecDeque<Result<Frame<Bytes>, BoxError>>,
    how: How,
}

enum How {
    /// The inner body turned out to be complete, so what is held goes out.
    Whole,
    /// With an error, so that a cut download never looks complete.
    Abort(Refusal),
    /// With a gRPC status, between whole messages.
    Status { refusal: Refusal, messages: Messages, patience: Pin<Box<Sleep>> },
}

impl Ending {
    pub(super) fn new(
        refusal: Refusal,
        held: Option<Frame<Bytes>>,
        grpc: Option<Messages>,
    ) -> Self {
        let how = match grpc {
            Some(messages) => {
                How::Status { refusal, messages, patience: Box::pin(sleep(MESSAGE_PATIENCE)) }
            }
            None => How::Abort(refusal),
        };
        Self { held: held.into_iter().map(Ok).collect(), how }
    }

    /// Spares a body that ends without waiting, such as the compressed answer of a handler that had
    /// another task log it out. Of any other body, what is read here is not sent.
    pub(super) fn spare_if_complete<B>(&mut self, cx: &mut Context<'_>, mut inner: Pin<&mut B>)
    where
        B: Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let mut bytes = 0;
        while bytes <= READ_AHEAD_BYTES && self.held.len() <= READ_AHEAD_FRAMES {
            let Poll::Ready(next) = inner.as_mut().poll_frame(cx) else { return };
            let length = next.as_ref().and_then(|next| Some(next.as_ref().ok()?.data_ref()?.len()));
            self.held.extend(next.map(|next| next.map_err(Into::into)));
            match length {
                Some(length) => bytes += length,
                None => return self.how = How::Whole,
            }
        }
    }

    pub(super) fn poll_frame<B>(&mut self, cx: &mut Context<'_>, inner: Pin<&mut B>) -> Poll<Next>
    where
        B: Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let (refusal, last) = match &mut self.how {
            How::Whole => return Poll::Ready(self.held.pop_front()),
            How::Abort(refusal) => (&*refusal, Err(refusal.clone().into())),
            How::Status { refusal, messages, patience } => {
                if !messages.is_at_border() && patience.as_mut().poll(cx).is_pending() {
                    let next = match self.held.pop_front() {
                        Some(held) => held.ok(),
                        None => ready!(inner.poll_frame(cx)).and_then(Result::ok),
                    };
                    if let Some(mut data) = next.and_then(|frame| frame.into_data().ok()) {
                        data.truncate(messages.pass_to_border(&data));
                        return Poll::Ready(Some(Ok(Frame::data(data))));
                    }
                }
                (&*refusal, Ok(Frame::trailers(answer::grpc_status(refusal.reason()))))
            }
        };
        tracing::debug!(reason = refusal.reason().as_str(), %refusal, "ended a stream");
        *self = Self { held: VecDeque::new(), how: How::Whole };
        Poll::Ready(Some(last))
    }

    pub(super) fn is_over(&self) -> bool {
        matches!(self.how, How::Whole) && self.held.is_empty()
    }
}
