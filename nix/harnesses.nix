# Each harness's pieces, from the install.toml that `xmsg install` reads. install/description.py has the format.
lib:
let
  package = ../src/xmsg;
  folder = package + "/harnesses";
  file = name: folder + "/${name}/install.toml";
  names = lib.filter (name: builtins.pathExists (file name)) (lib.attrNames (builtins.readDir folder));

  # A file's text, with the placeholders for all harnesses filled in. The twin of xmsg.client.shipped.expanded.
  tables = map (name: lib.importTOML (file name)) names;
  joined = separator: key: builtins.concatStringsSep separator (builtins.catAttrs key tables);
  expanded =
    path:
    lib.replaceStrings [ "@titles@" "@variables@" ] [ (joined ", " "title") (joined "\", \"" "variable") ] (
      lib.readFile path
    );
in
{
  descriptions = lib.genAttrs names (name: builtins.fromTOML (expanded (file name)));

  # A piece's content or text, with its placeholders filled in. The twin of xmsg.install.template.fill.
  render =
    { command, replyOnly }:
    piece:
    let
      fill =
        value:
        if value == "@mcp-args@" then
          [ "mcp" ] ++ lib.optional replyOnly "--reply-only"
        else if value == "@reply-only@" then
          replyOnly
        else if lib.isString value then
          lib.replaceStrings
            [ "@xmsg@" "@xmsg-quoted@" "@package@" ]
            [ command (lib.escapeShellArg command) "${package}" ]
            value
        else if lib.isList value then
          map fill value
        else if lib.isAttrs value then
          lib.mapAttrs (_: fill) value
        else
          value;
    in
    fill (piece.content or piece.text or (expanded (package + "/${piece.source}")));
}
