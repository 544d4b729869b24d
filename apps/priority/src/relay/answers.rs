//! The PUBACKs and PUBRECs that the broker is owed, which go to it in the order in which it sent
//! the messages [MQTT-4.6.0-2, -3], whatever order the client got them in.

use std::collections::VecDeque;

use super::frames::Frame;
use rtd_mqtt::Lane;

#[derive(Default)]
pub(super) struct Answers {
    /// The serial number of the first.
    first: u64,
    owed: VecDeque<Owed>,
}

enum Owed {
    Unsent(Lane),
    AtClient,
    Ready(Frame),
}

impl Answers {
    /// Notes one more message, and returns its serial number.
    pub fn expect(&mut self, lane: Lane) -> u64 {
        self.owed.push_back(Owed::Unsent(lane));
        self.first + self.owed.len() as u64 - 1
    }

    pub fn note_sent(&mut self, serial: u64) {
        self.set(serial, Owed::AtClient);
    }

    pub fn give(&mut self, serial: u64, answer: Frame) {
        self.set(serial, Owed::Ready(answer));
    }

    /// The next one whose turn has come.
    pub fn take(&mut self) -> Option<Frame> {
        let Owed::Ready(answer) = self.owed.pop_front_if(|it| matches!(it, Owed::Ready(_)))? else {
            return None;
        };
        self.first += 1;
        Some(answer)
    }

    pub fn is_first(&self, serial: u64) -> bool {
        serial == self.first
    }

    /// The lane of the message that all the answers wait for, if the client has yet to get it.
    pub fn holdup(&self) -> Option<Lane> {
        match self.owed.front()? {
            Owed::Unsent(lane) => Some(*lane),
            _ => None,
        }
    }

    /// More than there are packet ids, which only a broker without a window can bring about.
    pub fn is_full(&self) -> bool {
        self.owed.len() > u16::MAX.into()
    }

    fn set(&mut self, serial: u64, state: Owed) {
        self.owed[(serial - self.first) as usize] = state;
    }
}
