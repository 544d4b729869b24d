//! Products: saved overlays. Each is a public, persistent channel whose objects are GeoJSON
//! features, so it is written, owned, limited and stored as any other channel is.

use std::ops::Bound;
use std::sync::Arc;

use serde_json::{Value, json};

use super::Hub;
use super::model::Channel;
use crate::outbox::Frame;

const PREFIX: &str = "product/";

/// A product's objects, to be read after the hub is unlocked.
pub struct Product(Vec<Arc<Frame>>);

impl Hub {
    pub fn list_products(&self) -> Value {
        let from_prefix =
            self.channels.range::<str, _>((Bound::Excluded(PREFIX), Bound::Unbounded));
        let named = from_prefix.map_while(|(name, it)| Some((name.strip_prefix(PREFIX)?, it)));
        let describe = |(name, channel): (&str, &Channel)| {
            let objects = channel.cache.entities().map(|(_, entity)| entity.updated);
            let updated = objects.chain(channel.cache.history().map(|entry| entry.time)).max();
            json!({"name": name, "overlays": channel.cache.entities().len(), "updated": updated})
        };
        named.filter(|(_, channel)| is_product(channel)).map(describe).collect()
    }

    pub fn product(&self, name: &str) -> Option<Product> {
        let channel = self.channels.get(format!("{PREFIX}{name}").as_str());
        let entities = channel.filter(|channel| is_product(channel))?.cache.entities();
        Some(Product(entities.map(|(_, entity)| entity.frame.clone()).collect()))
    }
}

fn is_product(channel: &Channel) -> bool {
    channel.is_saved() && !channel.outlasts && !channel.is_private
}

impl Product {
    /// Objects that are no features are left out.
    pub fn into_geojson(self, name: &str) -> Value {
        let features = self.0.iter().filter_map(|frame| {
            let payload = frame.message().payload?;
            let object = serde_json::from_slice::<Value>(&payload.data).ok();
            let mut feature = object.filter(|object| object["type"] == "Feature")?;
            feature["id"] = payload.id.into();
            Some(feature)
        });
        json!({"type": "FeatureCollection", "name": name, "features": features.collect::<Value>()})
    }
}
