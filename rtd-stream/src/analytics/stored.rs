//! The stored form of the analytics' state: a format byte, then postcard.

use kstreams::Headers;
use kstreams::serdes::{Place, Postcard, Serde, SerdeError};

const FORMAT: u8 = 1;

#[derive(Clone)]
pub(super) struct Versioned<T>(Postcard<T>);

impl<T> Versioned<T> {
    pub fn new() -> Self {
        Self(Postcard::new())
    }
}

impl<T: Clone + 'static> Serde for Versioned<T>
where
    Postcard<T>: Serde<Item = T>,
{
    type Item = T;

    fn serialize(
        &mut self,
        place: Place<'_>,
        item: &T,
        out: &mut Vec<u8>,
    ) -> Result<(), SerdeError> {
        out.push(FORMAT);
        self.0.serialize(place, item, out)
    }

    fn deserialize(
        &mut self,
        place: Place<'_>,
        bytes: &[u8],
        headers: &mut Headers,
    ) -> Result<T, SerdeError> {
        match bytes.split_first() {
            Some((&FORMAT, rest)) => self.0.deserialize(place, rest, headers),
            _ => {
                Err(SerdeError::invalid("the stored analytics are in a format of a later release"))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rtd_model::BusPositionSpeed;

    use super::super::fleet_clock::FleetClock;
    use super::super::speeds::Totals;
    use super::super::vehicle::Vehicle;
    use super::*;

    /// Postcard stores no names, so a new field anywhere in these types is a new format.
    #[test]
    fn the_stored_types_keep_their_size() {
        let vehicle = Vehicle::new(BusPositionSpeed::default(), 0);
        assert_eq!(Versioned::new().encode_value("t", &vehicle).unwrap().len(), 52);
        assert_eq!(Versioned::new().encode_value("t", &FleetClock::default()).unwrap().len(), 9);
        assert_eq!(
            Versioned::new().encode_value("t", &Totals::sample(1e-6, 0.002, true, 3)).unwrap(),
            [1, 2, 4, 2, 2, 6]
        );
    }
}
