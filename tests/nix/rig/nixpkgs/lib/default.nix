# A small stand-in for nixpkgs' lib, for machines that cannot get the real one. It knows options, defaults, types,
# submodules, priorities, ordering and unknown-option errors. No renames or freeformType.
# A name that is not here fails the evaluation: add it.
let
  b = builtins;
  lib = rec {
    inherit (b) attrNames attrValues concatMap concatLists concatStringsSep elem filter foldl' isFunction listToAttrs mapAttrs
      all any head length hasAttr isAttrs isBool isInt isList isPath isString readFile replaceStrings;
    id = x: x;
    fix = f: let x = f x; in x;
    extends = o: f: self: let super = f self; in super // o self super;
    callPackageWith = scope: file: extra: let f = if isFunction file then file else import file; in f (b.intersectAttrs (b.functionArgs f) scope // extra);
    importJSON = file: b.fromJSON (readFile file);
    importTOML = file: b.fromTOML (readFile file);

    optional = c: x: if c then [ x ] else [ ];
    optionals = c: x: if c then x else [ ];
    toList = x: if isList x then x else [ x ];
    flatten = x: if isList x then concatMap flatten x else [ x ];
    last = l: b.elemAt l (length l - 1);
    findFirst = f: default: l: head (filter f l ++ [ default ]);
    unique = foldl' (seen: x: seen ++ optional (!elem x seen) x) [ ];

    nameValuePair = name: value: { inherit name value; };
    genAttrs = names: f: listToAttrs (map (n: nameValuePair n (f n)) names);
    optionalAttrs = c: x: if c then x else { };
    mapAttrsToList = f: s: map (n: f n s.${n}) (attrNames s);
    mapAttrs' = f: s: listToAttrs (mapAttrsToList f s);
    filterAttrs = f: s: removeAttrs s (filter (n: !f n s.${n}) (attrNames s));
    setAttrByPath = path: x: if path == [ ] then x else { ${head path} = setAttrByPath (b.tail path) x; };
    recursiveUpdate = old: new: old // mapAttrs (n: v: if isAttrs v && isAttrs (old.${n} or null) then recursiveUpdate old.${n} v else v) new;

    optionalString = c: x: if c then x else "";
    toInt = b.fromJSON;
    concatStrings = concatStringsSep "";
    concatMapStrings = concatMapStringsSep "";
    concatMapStringsSep = sep: f: l: concatStringsSep sep (map f l);
    hasPrefix = p: s: b.substring 0 (b.stringLength p) s == p;
    removePrefix = p: s: if hasPrefix p s then b.substring (b.stringLength p) (b.stringLength s) s else s;
    versionOlder = x: y: b.compareVersions x y < 0;
    versionAtLeast = x: y: !versionOlder x y;
    escapeShellArg = s: if b.match "[[:alnum:],._+:@%/-]+" (toString s) != null then toString s else "'${replaceStrings [ "'" ] [ "'\\''" ] (toString s)}'";
    escapeShellArgs = concatMapStringsSep " " escapeShellArg;
    strings.sanitizeDerivationName = n: n;

    getExe = p: getExe' p p.meta.mainProgram;
    getExe' = p: name: "${p}/bin/${name}";
    makeBinPath = concatMapStringsSep ":" (p: "${p}/bin");
    licenses = { mit.spdxId = "MIT"; asl20.spdxId = "Apache-2.0"; };
    platforms = rec { linux = [ "x86_64-linux" "aarch64-linux" ]; darwin = [ "aarch64-darwin" ]; unix = linux ++ darwin; };
    systems.elaborate = system: { inherit system; isLinux = b.match ".*-linux" system != null; isDarwin = b.match ".*-darwin" system != null; };

    # A file set here is a list of files and folders: only unions and toSource.
    fileset = {
      unions = flatten;
      toSource = { root, fileset }:
        let
          wanted = map (p: if b.pathExists p then toString p else throw "fileset: ${toString p} does not exist.") (flatten fileset);
          within = folder: p: hasPrefix "${folder}/" "${p}/";
        in
        { outPath = b.path { name = "source"; path = root; filter = p: _: any (w: within w p || within p w) wanted; }; };
    };

    mkOption = o: o // { _type = "option"; };
    mkEnableOption = what: mkOption { type = types.bool; default = false; description = "Whether to enable ${what}."; };
    mkPackageOption = pkgs: name: { default ? name, nullable ? false, ... }: mkOption (
      { type = if nullable then types.nullOr types.package else types.package; }
      // optionalAttrs (nullable || default != null) { default = if default == null then null else foldl' (s: n: s.${n}) pkgs (toList default); });
    literalExpression = text: { _type = "literalExpression"; inherit text; };
    literalMD = text: { _type = "literalMD"; inherit text; };
    mkIf = condition: content: { _type = "if"; inherit condition content; };
    mkMerge = contents: { _type = "merge"; inherit contents; };
    mkOverride = priority: content: { _type = "override"; inherit priority content; };
    mkDefault = mkOverride 1000;
    mkForce = mkOverride 50;
    mkOrder = priority: content: { _type = "order"; inherit priority content; };
    mkBefore = mkOrder 500;
    mkAfter = mkOrder 1500;

    types = rec {
      bool = scalar isBool;
      int = scalar isInt;
      float = scalar b.isFloat;
      number = either int float;
      ints = { between = low: high: scalar (x: isInt x && x >= low && x <= high); positive = scalar (x: isInt x && x > 0); unsigned = scalar (x: isInt x && x >= 0); };
      port = ints.between 0 65535;
      str = scalar isString;
      nonEmptyStr = scalar (x: isString x && b.match "[[:space:]]*" x == null);
      strMatching = pattern: scalar (x: isString x && b.match pattern x != null);
      lines = { check = isString; merge = _: concatStringsSep "\n"; };
      package = scalar isDrv;
      path = scalar (x: (isPath x || isString x || x ? outPath) && hasPrefix "/" (toString x));
      unspecified = scalar (_: true);
      raw = unspecified;
      anything = unspecified // { merge = at: defs: (if all (d: isAttrs d && !d ? outPath) defs then attrsOf anything else unspecified).merge at defs; };
      attrs = { check = isAttrs; merge = _: foldl' (x: y: x // y) { }; };
      enum = values: scalar (x: elem x values);
      nullOr = t: oneOf [ (scalar (x: x == null)) t ];
      either = x: y: oneOf [ x y ];
      listOf = t: { check = isList; merge = at: defs: map (x: resolve at t [ x ]) (filter (x: live [ x ] != [ ]) (concatLists defs)); };
      attrsOf = t: {
        check = isAttrs;
        merge = at: defs: mapAttrs (n: resolve (at ++ [ n ]) t) (filterAttrs (_: d: live d != [ ]) (b.zipAttrsWith (_: v: v) defs));
      };
      oneOf = ts: {
        check = x: any (t: t.check x) ts;
        merge = at: defs: let fit = filter (t: all t.check defs) ts; in if fit == [ ] then conflict at else (head fit).merge at defs;
      };
      submodule = module: {
        check = x: isAttrs x || isFunction x;
        empty = { };
        merge = at: defs: (evalModules {
          prefix = at;
          specialArgs.name = b.elemAt at (length at - 1);
          modules = toList module ++ map (d: if isFunction d then d else { config = d; }) defs;
        }).config;
      };
    };

    evalModules = { modules, specialArgs ? { }, prefix ? [ ] }:
      let
        apply = m:
          let f = if isPath m || isString m then import m else m;
          in if isFunction f then f ({ inherit lib options; config = config // { _module.args = { inherit extendModules; }; }; } // specialArgs) else f;
        extendModules = more: evalModules { inherit specialArgs prefix; modules = modules ++ more.modules; };
        normal = r: if r ? options || r ? config then r else { config = removeAttrs r [ "imports" "_file" "_class" "key" ]; };
        # Merged lists take the deepest imports first and, within a level, the last module first, like the real ones.
        load = ms:
          let level = map apply ms;
          in optionals (ms != [ ]) (load (concatMap (r: r.imports or [ ]) level) ++ foldl' (rest: r: [ (normal r) ] ++ rest) [ ] level);
        loaded = load modules;
        declare = sets: b.zipAttrsWith (_: vs: if isOption (head vs) then head vs else declare vs) sets;
        options = declare (map (m: m.options or { }) loaded);
        defined = map (m: m.config or { }) loaded;
        below = n: defs: b.catAttrs n (concatMap pushDown defs);
        build = at: o: defs:
          if isOption o then (o.apply or id) (resolve at (o.type or types.unspecified) (optional (o ? default) (mkOverride 1500 o.default) ++ defs))
          else mapAttrs (n: child: build (at ++ [ n ]) child (below n defs)) o;
        unknown = at: o: defs: if isOption o then [ ] else
          concatMap (n: if o ? ${n} then unknown (at ++ [ n ]) o.${n} (below n defs) else [ (show (at ++ [ n ])) ])
            (attrNames (b.zipAttrsWith (_: _: null) (concatMap pushDown defs)));
        config = build prefix options defined;
        bad = unknown prefix options defined;
      in
      { inherit options; config = if bad == [ ] then config else throw "The option `${head bad}' does not exist."; };
  };

  show = b.concatStringsSep ".";
  isDrv = x: x.type or null == "derivation";
  isOption = x: x._type or null == "option";
  conflict = at: throw "The option `${show at}' has conflicting definition values.";
  scalar = check: { inherit check; merge = at: defs: if b.all (d: d == b.head defs) (b.tail defs) then b.head defs else conflict at; };
  pushDown = d: {
    merge = b.concatMap pushDown d.contents;
    "if" = map (b.mapAttrs (_: lib.mkIf d.condition)) (pushDown d.content);
    override = map (b.mapAttrs (_: lib.mkOverride d.priority)) (pushDown d.content);
  }.${d._type or ""} or [ d ];
  live = b.concatMap (d: {
    merge = live d.contents;
    "if" = lib.optionals d.condition (live [ d.content ]);
    override = [ d ];
  }.${d._type or ""} or [ { priority = 100; content = d; } ]);
  inOrder = values: map (d: d.content) (b.sort (x: y: x.priority < y.priority)
    (map (v: if v._type or null == "order" then v else lib.mkOrder 1000 v) values));
  resolve = at: type: defs:
    let
      all = live defs;
      best = b.foldl' (p: d: if d.priority < p then d.priority else p) 9999 all;
      values = inOrder (map (d: d.content) (b.filter (d: d.priority == best) all));
    in
    if all == [ ] then (if type ? empty then type.merge at [ type.empty ] else throw "The option `${show at}' has no value.")
    else if !b.all type.check values then throw "A definition for option `${show at}' is not of type required."
    else type.merge at values;
in
lib
