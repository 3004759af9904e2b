//! Ends a run at a refusal that no retry can mend. Left to themselves, some agents retry for minutes, and some exit 0.

use super::{GatewayState, Model};
use crate::base::stop::Reason;
use crate::base::{lock, text};
use hyper::StatusCode;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

/// An agent that is refused one model may have another to fall back on, and asks for that at once.
const TIME_TO_FALL_BACK: Duration = Duration::from_millis(1500);
const MAX_QUOTED_CHARACTERS: usize = 500;
const MESSAGE_POINTERS: [&str; 6] = [
    "/error/message",
    "/0/error/message",
    "/message",
    "/Message",
    "/detail",
    "/error",
];

/// Tells the refusal of the agent's only model from that of one which it can do without.
#[derive(Default)]
pub struct ModelRefusals {
    answered: HashSet<String>,
    /// The refusal since which no model has answered.
    open: Option<String>,
    /// The requests that wait for the start of their answer.
    pub waiting: usize,
}

impl GatewayState {
    pub(super) fn record_answer(&self, model_name: &str) {
        let mut refusals = lock(&self.refusals);
        refusals.answered.insert(model_name.to_owned());
        refusals.open = None;
        // Only the latest answer counts.
        lock(&self.traffic).provider_error = None;
    }

    /// `body` has been redacted.
    pub(super) fn record_error(
        self: &Arc<Self>,
        model: &Model,
        model_name: &str,
        status: StatusCode,
        body: &[u8],
    ) {
        let host = model.access.host();
        let words = providers_words(body);
        let error = format!("{host} answered {status}{words}");
        lock(&self.traffic).provider_error = Some(error.clone());

        let body = String::from_utf8_lossy(body);
        let dialects = || model.access.dialects.iter();

        let is_of_model = dialects()
            .flat_map(|dialect| &dialect.model_errors)
            .any(|words| body.contains(words));
        if status == StatusCode::UNAUTHORIZED {
            let remedy = model.access.remedy();
            self.stop.fire(Reason::Limit(format!(
                "{host} refused the key with {status}{words}; {remedy}"
            )));
        } else if status == StatusCode::PAYMENT_REQUIRED || is_lasting(model, body.as_bytes()) {
            self.stop.fire(Reason::Limit(error));
        } else if matches!(status, StatusCode::FORBIDDEN | StatusCode::NOT_FOUND) || is_of_model {
            self.record_refused_model(model_name, error);
        }
    }

    /// A provider may answer 200, and refuse in an event of the stream. `chunk` has been redacted.
    pub(super) fn record_errors_in_stream(&self, model: &Model, chunk: &[u8]) {
        if !is_lasting(model, chunk) {
            return;
        }
        let events = chunk
            .split(|&byte| byte == b'\n')
            .filter_map(|line| line.strip_prefix(b"data:"));
        for event in events.filter_map(|event| serde_json::from_slice::<Value>(event).ok()) {
            let error = event.pointer("/response/error").or(event.get("error"));
            let error = error.map(Value::to_string).unwrap_or_default();
            if is_lasting(model, error.as_bytes()) {
                let words = providers_words(error.as_bytes());
                self.stop.fire(Reason::Limit(format!(
                    "{} refused{words}",
                    model.access.host()
                )));
            }
        }
    }

    fn record_refused_model(self: &Arc<Self>, model_name: &str, error: String) {
        let mut refusals = lock(&self.refusals);
        let has_another = !refusals.answered.is_empty() && !refusals.answered.contains(model_name);
        if has_another || refusals.open.is_some() {
            return;
        }
        refusals.open = Some(error);
        let state = self.clone();
        tokio::spawn(async move {
            tokio::time::sleep(TIME_TO_FALL_BACK).await;
            while lock(&state.refusals).waiting > 0 {
                tokio::time::sleep(TIME_TO_FALL_BACK / 10).await;
            }
            state.stop_at_open_refusal();
        });
    }

    pub(super) fn stop_at_open_refusal(&self) {
        if let Some(error) = lock(&self.refusals).open.take() {
            self.stop.fire(Reason::Limit(error));
        }
    }
}

fn is_lasting(model: &Model, error: &[u8]) -> bool {
    let mut all_words = model
        .access
        .dialects
        .iter()
        .flat_map(|dialect| &dialect.lasting_errors);
    all_words.any(|words| memchr::memmem::find(error, words.as_bytes()).is_some())
}

/// The message in an error's body, on one line and after a colon. Empty if there is none.
fn providers_words(body: &[u8]) -> String {
    let json: Value = serde_json::from_slice(body).unwrap_or_default();
    let message = MESSAGE_POINTERS
        .iter()
        .find_map(|pointer| json.pointer(pointer)?.as_str());
    let message = text::output(message.map_or(body, str::as_bytes));
    let words: Vec<_> = message.split_whitespace().collect();
    if words.is_empty() {
        return String::new();
    }
    let quoted: String = words
        .join(" ")
        .chars()
        .take(MAX_QUOTED_CHARACTERS)
        .collect();
    format!(": {}", quoted.trim_end_matches('.'))
}
