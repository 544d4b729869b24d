//! Makes one call to a publisher, within a deadline.

use std::time::Duration;

use tonic::Code;
use tonic::transport::Endpoint;
use uuid::Uuid;

use crate::hub::{Action, Answer};
use crate::proto::ManageTopicRequest;
use crate::proto::publisher_callback_client::PublisherCallbackClient;

pub(crate) const DEADLINE: Duration = Duration::from_secs(5);

pub(crate) fn name(action: Action) -> &'static str {
    match action {
        Action::Start => "START",
        Action::Stop => "STOP",
        Action::Probe => "probe",
    }
}

/// Calls are rare, so each has its own connection, and none is left to go stale.
pub(crate) async fn call(
    callback: &str,
    topic: Uuid,
    action: Action,
) -> Result<(), (Answer, String)> {
    let unreachable = |cause| (Answer::Unreachable, cause);
    let attempt = async {
        let connecting = async { Endpoint::try_from(callback.to_owned())?.connect().await };
        let channel = connecting.await.map_err(|error| unreachable(root_cause(error)))?;
        if action == Action::Probe {
            return Ok(());
        }
        let mut request = tonic::Request::new(ManageTopicRequest {
            topic: topic.to_string(),
            action: name(action).into(),
        });
        request.set_timeout(DEADLINE);
        let answer = PublisherCallbackClient::new(channel).manage_topic_callback(request).await;
        answer.map(drop).map_err(|status| {
            // Only a status made on this side has a source.
            let is_silent = std::error::Error::source(&status).is_some()
                || matches!(status.code(), Code::Cancelled | Code::DeadlineExceeded);
            let answer = if is_silent { Answer::Unreachable } else { Answer::Refused };
            (answer, format!("{:?} {:.200?}", status.code(), status.message()))
        })
    };
    let late = |_| Err(unreachable(format!("no answer within {DEADLINE:?}")));
    tokio::time::timeout(DEADLINE, attempt).await.unwrap_or_else(late)
}

/// A transport error itself says only "transport error".
pub(crate) fn root_cause(error: impl Into<anyhow::Error>) -> String {
    error.into().root_cause().to_string()
}
