//! Learns that a broker has read publishes that it does not acknowledge.
//!
//! A broker reads its connection in order, so its answer to a later request shows that it has come
//! that far. The client cannot ping on demand. The request is an UNSUBSCRIBE from a topic that was
//! only published to, which changes nothing and must be answered [MQTT-3.10.4-5].

use std::pin::Pin;
use std::time::Duration;

use rumqttc::AsyncClient;
use tokio::time::timeout;

use crate::Message;
use crate::outbox::Job;

/// As long as the keep-alive, since on a slow link the request waits behind the publishes.
const PATIENCE: Duration = Duration::from_secs(30);

type Answer = Pin<Box<dyn Future<Output = Result<(), String>>>>;

pub(crate) struct Proof<M> {
    /// Written to the socket, oldest first.
    pub written: Vec<Job<M>>,
    /// The open request, and how many of `written` went before it.
    request: Option<(Answer, usize)>,
}

impl<M: Message> Proof<M> {
    pub fn new() -> Self {
        Self { written: Vec::new(), request: None }
    }

    /// The next jobs that the broker is known to have read. It is safe to cancel.
    pub async fn next(&mut self, client: &AsyncClient) -> Result<Vec<Job<M>>, String> {
        let Some(last) = self.written.last() else { return std::future::pending().await };
        let (answer, count) = self
            .request
            .get_or_insert_with(|| (ask(client, last.message.topic(0)), self.written.len()));
        answer.await?;
        let read = self.written.drain(..*count).collect();
        self.request = None;
        Ok(read)
    }
}

fn ask(client: &AsyncClient, topic: String) -> Answer {
    let notice = client.try_unsubscribe_tracked(topic).map_err(|error| error.to_string());
    Box::pin(async {
        match timeout(PATIENCE, notice?.wait_completion_async()).await {
            Ok(answer) => answer.map_err(|error| error.to_string()),
            Err(_) => Err("the broker has stopped reading".into()),
        }
    })
}
