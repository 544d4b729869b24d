//! Every gateway reads every partition, with no group and no stored offsets. It starts as far back
//! as the map remembers, so a restart loses nothing.

use std::sync::atomic::Ordering;
use std::time::Duration;

use kstreams::kafka::{Connection, Reader};
use kstreams::now_millis;
use rtd_service::input::long_polling;
use rtd_service::{Backoff, Health, Shutdown, wait_for_kafka};

use super::{Input, Intake};
use crate::fleet::Feed;
use crate::limits;

const CHECK_NAME: &str = "live-input";
/// How long a stop may take to be noticed, and a broker may hold a fetch. A record comes at once.
const POLL: Duration = Duration::from_secs(1);
const DUE_CHECK: Duration = Duration::from_millis(500);
const RETRY: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(30)];

impl Intake {
    /// Reads one topic until a stop is requested.
    pub(crate) fn follow(
        &mut self,
        input: Input,
        connection: &Connection,
        stop: &Shutdown,
    ) -> anyhow::Result<()> {
        if input == Input::Positions {
            self.set_health(Health::failing("connecting to Kafka"));
            let monitor = self.shared.monitor.clone();
            wait_for_kafka(&monitor, CHECK_NAME, stop, || self.read(input, connection, stop))?;
        } else {
            self.follow_if_there(input, connection, stop);
        }
        Ok(())
    }

    /// The map works without the other topics, which a job may never create.
    fn follow_if_there(&mut self, input: Input, connection: &Connection, stop: &Shutdown) {
        while !self.is_due(input) {
            if !stop.sleep(DUE_CHECK) {
                return;
            }
        }
        let (mut backoff, mut told) = (Backoff::new(RETRY[0], RETRY[1]), String::new());
        while let Err(error) = self.read(input, connection, stop) {
            self.stop_awaiting(input);
            if std::mem::replace(&mut told, error.to_string()) != told {
                tracing::info!("the map goes without {} for now: {error}", self.topic(input));
            }
            if !stop.sleep(backoff.next_delay()) {
                return;
            }
        }
    }

    /// A consumer has threads and connections of its own, so it waits until its topic is likely.
    fn is_due(&self, input: Input) -> bool {
        let needs_timetable = input.table().is_some_and(|table| table.needs_timetable);
        let fleet = self.shared.fleet.lock();
        match needs_timetable {
            true => fleet.feeds().any(Feed::has_timetable),
            false => fleet.feeds().any(|feed| feed.clock.time().is_some()),
        }
    }

    fn read(
        &mut self,
        input: Input,
        connection: &Connection,
        stop: &Shutdown,
    ) -> kstreams::Result<()> {
        let remembered = match input {
            Input::Positions | Input::Predictions | Input::Progress => {
                self.shared.settings.window_millis()
            }
            Input::Visits => limits::HORIZON_MILLIS + limits::EARLINESS_MILLIS,
            _ => limits::HORIZON_MILLIS,
        };
        let since = now_millis().saturating_sub(remembered).max(0);
        let mut reader =
            Reader::open_since(&long_polling(connection, POLL), self.topic(input), since)?;
        if input == Input::Positions {
            self.set_health(Health::failing("restoring the fleet from Kafka"));
        }
        let mut is_restored = false;
        while !stop.is_requested() {
            self.accept(reader.poll(POLL)?.as_slice())?;
            if !is_restored && reader.is_caught_up() {
                is_restored = true;
                self.stop_awaiting(input);
            }
        }
        Ok(())
    }

    fn stop_awaiting(&self, input: Input) {
        let topic = self.topic(input);
        match input {
            Input::Positions => {
                tracing::info!("the map is following {topic}");
                self.set_health(Health::ok(format!("following {topic}")));
            }
            Input::Predictions => self.shared.awaits_predictions.store(false, Ordering::Relaxed),
            _ => {}
        }
    }

    fn topic(&self, input: Input) -> &str {
        &self.topics[input as usize]
    }

    fn set_health(&self, health: Health) {
        self.shared.monitor.add_check(CHECK_NAME, move || health.clone());
    }
}
