//! The encoded polyline format, with five decimals.

use rtd_model::Location;

pub(crate) fn encode(locations: impl Iterator<Item = Location>) -> String {
    let mut text = String::new();
    let mut last = [0, 0];
    for at in locations {
        let point = [at.lat, at.lon].map(|degrees| (degrees * 1e5).round() as i32);
        for step in [point[0] - last[0], point[1] - last[1]] {
            let mut bits = (step << 1) ^ (step >> 31);
            while bits >= 0x20 {
                text.push(char::from((0x20 | (bits & 0x1f)) as u8 + 63));
                bits >>= 5;
            }
            text.push(char::from(bits as u8 + 63));
        }
        last = point;
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_formats_own_example_is_encoded() {
        let points = [(38.5, -120.2), (40.7, -120.95), (43.252, -126.453)];
        let text = encode(points.into_iter().map(|(lat, lon)| Location { lon, lat }));
        assert_eq!(text, "_p~iF~ps|U_ulLnnqC_mqNvxq`@");
    }
}
