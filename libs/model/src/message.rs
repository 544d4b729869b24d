//! An enriched record as the payload of an MQTT message.

use crate::BusPositionSpeed;

/// Those up to `timeSource`. Most feeds leave the later ones empty, and their nulls would double
/// the size of a message.
const FIELDS_ALWAYS_GIVEN: usize = 15;

impl BusPositionSpeed {
    /// JSON, in which the fields after `timeSource` are left out when they are null.
    pub fn to_message(&self) -> serde_json::Result<Vec<u8>> {
        let mut value = serde_json::to_value(self)?;
        let mut place = 0;
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|_, field| {
                place += 1;
                place <= FIELDS_ALWAYS_GIVEN || !field.is_null()
            });
        }
        serde_json::to_vec(&value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_later_fields_take_room_only_when_they_are_known() {
        let mut bus = BusPositionSpeed::default();
        let text = |bus: &BusPositionSpeed| String::from_utf8(bus.to_message().unwrap()).unwrap();
        assert!(text(&bus).ends_with(r#""meters":null,"seconds":null,"timeSource":"vehicle"}"#));
        (bus.feed, bus.layover) = (Some("west".into()), Some(false));
        assert!(text(&bus).ends_with(r#""timeSource":"vehicle","feed":"west","layover":false}"#));
        assert_eq!(serde_json::from_str::<BusPositionSpeed>(&text(&bus)).unwrap(), bus);
    }
}
