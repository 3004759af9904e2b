//! Watches a model's answer go by, chunk by chunk: counts its tokens, and blanks the key if the upstream repeats it.

use super::ids::IdReader;
use super::usage::UsageScanner;
use super::{BoxedError, GatewayState, Model};
use crate::base::lock;
use crate::base::redact::Redactors;
use crate::model::Tokens;
use bytes::Bytes;
use hyper::body::{Body, Frame, Incoming};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

/// An answer's body, which is counted and redacted as the agent reads it.
pub struct WatchedBody {
    body: Incoming,
    is_done: bool,
    redactor: Redactors,
    /// `None` for an answer that costs nothing.
    scanner: Option<UsageScanner>,
    ids: IdReader,
    /// What this answer has been charged so far.
    charged: Tokens,
    model: Arc<Model>,
    state: Arc<GatewayState>,
}

impl WatchedBody {
    pub fn new(
        body: Incoming,
        redactor: Redactors,
        is_paid: bool,
        model: Arc<Model>,
        state: Arc<GatewayState>,
    ) -> Self {
        Self {
            body,
            is_done: false,
            redactor,
            scanner: is_paid.then(UsageScanner::default),
            ids: IdReader::default(),
            charged: Tokens::default(),
            model,
            state,
        }
    }

    /// Tokens are charged as they are seen, so an agent cannot avoid the charge by dropping the connection.
    fn charge_tokens(&mut self, chunk: &[u8]) {
        let Some(scanner) = &mut self.scanner else {
            return;
        };
        let total = scanner.count(chunk, &self.model.access.provider);
        if total == self.charged {
            return;
        }
        let added = Tokens {
            input: total.input - self.charged.input,
            output: total.output - self.charged.output,
        };
        lock(&self.state.traffic).count(added);
        self.model.budget.spend(added.total());
        self.charged = total;
    }

    /// The bytes that go on to the agent for the upstream's next frame, or for its end.
    fn pass_on(&mut self, frame: Option<Frame<Bytes>>) -> Vec<u8> {
        let Some(frame) = frame else {
            self.is_done = true;
            return self.redactor.finish();
        };
        // Trailers are dropped, since they could hold the key too.
        let Ok(chunk) = frame.into_data() else {
            return Vec::new();
        };
        self.charge_tokens(&chunk);
        let ids = self.ids.read(&chunk, &self.model.access.dialects);
        lock(&self.model.own_ids).extend(ids);
        let redacted = self.redactor.redact(&chunk);
        self.state.record_errors_in_stream(&self.model, &redacted);
        redacted
    }
}

impl Drop for WatchedBody {
    fn drop(&mut self) {
        if self
            .scanner
            .as_ref()
            .is_none_or(UsageScanner::has_seen_count)
        {
            return;
        }
        lock(&self.state.traffic).uncounted_answers += 1;
        // An answer that the agent cut short says nothing about the provider.
        if self.is_done || self.body.is_end_stream() {
            self.model
                .budget
                .give_up_measuring(&self.model.access.host());
        }
    }
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = BoxedError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        while !self.is_done {
            let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
            let bytes = self.pass_on(frame.transpose()?);
            if !bytes.is_empty() {
                return Poll::Ready(Some(Ok(Frame::data(bytes.into()))));
            }
        }
        Poll::Ready(None)
    }
}
