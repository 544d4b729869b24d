// Google's encoded polylines, with five decimals.

/** @param {string} text @returns {[number, number][]} Latitude and longitude. */
export function decodePolyline(text) {
  let at = 0;
  const nextStep = () => {
    let [bits, shift, chunk] = [0, 0, 0x20];
    for (; chunk & 0x20 && at < text.length; shift += 5) {
      chunk = text.charCodeAt(at++) - 63;
      bits |= (chunk & 0x1f) << shift;
    }
    return bits & 1 ? ~(bits >> 1) : bits >> 1;
  };
  /** @type {[number, number][]} */
  const places = [];
  for (let [lat, lon] = [0, 0]; at < text.length;) {
    lat += nextStep();
    lon += nextStep();
    places.push([lat / 1e5, lon / 1e5]);
  }
  return places;
}
