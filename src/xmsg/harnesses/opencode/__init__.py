"""opencode. Its way in is `plugin.mjs`, on the plugin protocol."""
