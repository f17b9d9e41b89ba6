"""English words by meaning: which may stand for which, which exclude each other, and which say little."""

# ruff: noqa: E501  (a line break would end an entry)

from wellread.assistant.checking.lexicon import entries, words

IRREGULAR = {
    form: base
    for base, *forms in map(
        str.split,
        entries(
            """pay paid; keep kept; feed fed; sweep swept; give gave given; take took taken; make made; get got gotten
            go went gone goes; come came; run ran; write wrote written; build built; buy bought; sell sold; send sent
            spend spent; hold held; lead led; leave left; lose lost; win won; meet met; rise rose risen; fall fell fallen
            grow grew grown; begin began begun; become became; bring brought; choose chose chosen; find found; say said
            know knew known; see saw seen; show shown; tell told; teach taught; think thought; speak spoke spoken
            break broke broken; drive drove driven; eat ate eaten; fly flew flown; freeze froze frozen; wear wore worn
            forbid forbade forbidden; draw drew drawn; stand stood; strike struck; fight fought; catch caught; sit sat
            sink sank sunk; shrink shrank; steal stole stolen; lend lent; mean meant; child children; person people
            man men; woman women; loaf loaves; shelf shelves; life lives; die died dying; bus buses; mouse mice; tooth teeth"""
        ),
    )
    for form in forms
}

# The words of one side mean much the same, and exclude those of the entry's other sides.
OPPOSITES = [
    [words(side) for side in entry.split("|")]
    for entry in entries(
        """before prior earlier ahead preceding przed vor перед 前 | after later behind afterwards subsequently nach після 后
        more higher greater larger bigger above exceed high large big więcej mehr більше | less fewer lower smaller below low small mniej weniger менше
        most highest largest biggest greatest maximum max top cap | least lowest smallest minimum fewest bottom
        increase rise grow gain raise climb boost growth jump wzrósł wzrosły stieg зріс зросла 增 升 | decrease fall drop decline reduce reduction shrink cut lower spadł spadły sank впав 减 降 | remain unchanged steady flat
        start begin commence launch open | end finish expire terminate close stop cease conclude shut
        first initial earliest | second | last final latest
        allow permit accept approve may welcome grant dozwolone erlaubt | prohibit forbid ban avoid refuse reject deny bar zabronione verboten
        require mandatory must compulsory obligatory necessary need | optional voluntary
        include cover | exclude omit; enable | disable; add | remove delete; always | sometimes occasionally | rarely seldom
        win victory beat | lose loss; profit surplus | loss deficit; succeed success successful pass | fail failure
        buy purchase acquire | sell sale; import | export; send | receive; lend | borrow; arrive arrival | depart departure
        warm hot warmer hotter heat | cold cool colder cooler chill refrigerate; wet | dry; hottest warmest | coldest coolest
        long longer longest | short shorter shortest; fast faster quick quickly fastest rapid | slow slower slowly slowest
        old older oldest | new newer newest young younger youngest; early | late; heavy heavier | light lighter
        cheap cheaper cheapest | expensive costly dearer; good better best improve | bad worse worst worsen
        strong stronger strengthen | weak weaker weaken; wide wider | narrow narrower; deep | shallow; thick | thin
        easy easier simple | hard harder difficult; safe | dangerous; full | empty | part; true correct | false wrong
        positive | negative; public | private; internal inside indoor | external outside outdoor; upper | lower
        same equal identical | different differ; majority | minority; common frequent | rare; present | absent
        permanent | temporary; automatic automatically | manual manually; support | oppose; promote | inhibit suppress
        free complimentary | charge fee paid; written writing | oral orally verbal verbally; gross | net; input | output
        landlord lessor wynajmujący vermieter орендодавець | tenant lessee renter najemca mieter орендар
        employer | employee staff worker; buyer purchaser | seller vendor; plaintiff | defendant; client | server
        male man | female woman; father | mother; son | daughter; brother | sister; husband | wife; adult | child
        born birth | die death; north northern | south southern | east eastern | west western
        morning | afternoon | evening | night; spring | summer | autumn | winter; weekday working business | weekend calendar
        hour hourly | day daily dziennie täglich | week weekly tygodniowo | month monthly miesięcznie monatlich щомісяця | quarter quarterly | year yearly annual annually annum rocznie jährlich щороку
        red | blue | green | yellow | black | white | grey gray | brown | orange; gold | silver | bronze"""
    )
]
SYNONYMS = [
    words(entry)
    for entry in entries(
        """maintain maintenance upkeep repair service fix; cost price fee charge rate pay payment payable due owe
        return refund repay reimburse back; deliver delivery arrive supply ship bring; keep store hold retain storage
        end terminate cancel break exit quit; side party; lease contract agreement tenancy; rent rental; wash clean sweep
        bake cook; proof rise prove ferment; discount off reduction; customer client buyer; company firm business
        revenue sales turnover; profit earnings income; salary wage pay; holiday vacation leave; notice notify inform
        found establish create form; build construct erect; write author; lead head run manage direct chair
        use employ utilize; show demonstrate indicate reveal find; help assist aid support; choose select pick elect
        change alter modify amend switch; need require; buy order; check inspect verify test examine review audit
        doctor physician; drug medicine medication; illness disease sick sickness ill; dose dosage; patient participant
        car vehicle; house home residence; shop store; city town; country nation; people resident inhabitant population
        error fault failure bug; meeting session; rule policy regulation; limit cap maximum restrict; deadline due cutoff
        move relocate transfer; stop halt pause suspend; delay postpone defer; destroy demolish ruin; name call title
        submit file send lodge; approve approval authorize signoff; remote remotely home; phone telephone call
        log record; delete erase purge remove; copy backup; aim goal purpose objective target; part component section
        big large major; main primary chief principal; near close nearby; whole entire full complete; study trial research
        job role position post; mix combine stir blend; cut slice score; hire recruit employ; talk discuss; worth value
        warranty guarantee; cover protect insure; steal theft; report notify inform tell; expire lapse stop void invalid
        empty vacant unoccupied; live lifespan life; come arrive; replace replacement swap; hand give; ticket fare; trip travel journey; study learn"""
    )
]
# A paraphrase brings these in freely. Judgements and frequencies ("dangerous", "always") are left out on purpose.
GENERAL = words(
    """able according account actually addition additionally advance again ago all allow along already altogether
    amount another answer anything apply approximately area around ask associated available back base basis become
    before after begin belong bring call care carry case cause certain charge come consist contain continue cost cover
    current currently date define depend describe detail do done due duration duty during early end ensure entitle
    essentially even event everything exact exactly example expect fact far figure finally find first follow following
    form full further furthermore general generally get give go handle happen help here hold include including indeed
    information instance instead involve item job just keep kind know last later lead least leave length let level
    list locate location long look made main make manner matter mean meanwhile meet mention method moreover most much
    name namely need next note now number obligation oblige occur offer once one ones only option order other overall
    own part particular period person place point possible process provide purpose put rather reach ready reason receive
    refer regard regarding relate remain require requirement respective respectively responsibility responsible rest
    result right roughly run same say schedule see set several shortly similarly simply since sit situate size someone
    something soon specific specifically specify stand start state stay step still subject such sum supposed sure take
    tell term therefore thing thus time timing together too total turn type typically use used usually value various
    very want way well whole wish work worth yes overview cover focus explain outline discuss topic section
    document file passage text notes plan serve act perform conduct complete against apart away down many
    thanks largely mainly mostly primarily sole solely capable each out along whenever wait try attempt little bit lot
    please kindly clearly directly fully entirely approximately normally possibly feature function role experience undergo
    suffer face pass push drive achieve produce generate create represent reflect consider treat apply able"""
)
# Prose needs these to say what code says by its syntax.
ABOUT_CODE = words(
    """function method class parameter argument variable constant field attribute property key value default optional
    return raise throw error exception branch condition check test compare loop iterate call invoke accept input output
    compute calculate convert assign store define declare import string integer boolean flag list dictionary array
    object character line snippet code true false otherwise exceed greater less equal empty missing unset omit"""
)
# Like a pronoun, these can stand for whatever the passage is about.
STAND_INS = words(
    "building company firm city town country group team project system device product site organization species study"
)
