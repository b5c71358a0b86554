// The admin listener serves the package's own module under this name.
import library = require('morphdom');

declare const morphdom: typeof library.default;
export default morphdom;
