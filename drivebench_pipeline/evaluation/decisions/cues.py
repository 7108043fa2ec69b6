"""The words around an action that say how it is meant, in lower-case text."""

import re

EGO = (
    r"(?:(?:the|our|my|your) )?(?:ego(?:[ -](?:vehicle|car))?|autonomous vehicle|vehicle|car|av|driver|i|we|"
    r"you|it)"
)
_FILLER = (
    r"(?:\w+ly|to|also|just|now|first|then|still|always|instead|rather|better|please|either|a|an|the|its|be|"
    r"begin|start|continue|keep|try|proceed|apply|make|perform|execute|initiate|do|take|come|gentle|slight|"
    r"small|minor|light|moderate|smooth|gradual|controlled|safe|quick|immediate|complete|full|ok|yes|well|"
    r"therefore|thus|hence|however|let's|right now|go ahead|action|answer|decision|final)"
)
MUST = (
    r"(?:should|must|shall|will|ought to|needs? to|ha(?:s|ve) to|(?:is|are|am) (?:going|advised|required) to)"
)
BARE = re.compile(rf"\W*(?:{EGO} )?(?:{_FILLER}\W+)*")
DIRECTIVE = re.compile(
    rf"(?:(?:^\W*(?:{_FILLER} )*|\b(?:that|think|believe|means) |(?=the ego\b|ego\b))(?:{EGO}(?: \w+ly|"
    rf" also| therefore)? )?"
    rf"(?:{MUST}|can|would|choose to|decide to)|\b(?:i|we)'(?:ll|d|m going to|re going to)|"
    r"\b(?:action|decision|choice|option|response|plan|answer|maneuver|manoeuvre|approach|recommendation|do)"
    r"(?: [\w']+){0,6}? (?:is|would be|should be|will be)|"
    r"\b(?:safe|safest|safer|best|better|necessary|advisable|prudent|appropriate|important|essential|crucial|"
    r"wise|recommended|advised|need)(?: for [\w ]{1,25}?)? to|\b(?:recommend|suggest|advise|requires?|"
    r"calls for)"
    rf"(?: that)?(?: {EGO})?) (?:{_FILLER} )*$"
)
FIRM = re.compile(rf"\b{MUST}\b|\bbut\b")
BOUNDARY = re.compile(
    r"[,;:()+&/=–—→]| - |\b(?:and|but|so|then|while|whilst|by|or|nor|otherwise|alternatively|else|"
    r"(?:al)?though)\b"
)
CLAUSE = re.compile(r"[;:–—]| - |\b(?:but|so|instead(?! of)|therefore|just)\b")
_NEGATION = re.compile(
    r"(?:\b(?:no|not|never)|n't) (?:\w+ )?(?:need|have|required) to\b|\b(?:not(?! only| hesitate| forget|"
    r" fail)|cannot|never|no|neither|without|instead of|rather than|unnecessary|unsafe|impossible|"
    r"unable|dangerous|refrain from|too \w+(?: \w+)? to)\b|n't\b(?! hesitate| forget| fail)|\b(?:stop|cease|"
    r"quit) $|\bavoid(?:ing)? (?=(?:\w+ ){0,2}$)"
)
NEGATED_LEAD = re.compile(rf"(?:{_NEGATION.pattern})(?:(?! (?:{MUST}|can)\b)[\w' ]){{0,45}}$")
_IN_CLAUSE = r"(?:(?!\b(?:and|but|so|therefore|must)\b)[\w' ])"
NO_CALL_FOR = re.compile(
    rf"\b(?:no|nothing|lack of)\b{_IN_CLAUSE}{{0,50}}?\b(?:or (?:\w+ )?|(?:need|requir\w+|necessitat\w+|"
    rf"calls? for|(?:signs?|evidence|indicat\w+|suggests?) that)\b{_IN_CLAUSE}{{0,30}})$|"
    rf"(?:(?:n't|not) (?:think|believe)|unlikely that) {_IN_CLAUSE}{{0,40}}$"
)
"""A denial that reaches past a "should" or an "or": "nothing suggests that it should turn"."""
DISMISSED = re.compile(
    r"(?: (?!and\b|because\b|as\b|since\b|if\b|that\b|which\b|until\b|when\b|where\b)[\w']+){0,4}? (?:(?:is|"
    r"are|would|will|seems?)"
    r"(?:n't| not)(?: be)? (?:\w+ly |an? )?(?:necessary|needed|required|possible|safe|advis|warranted|"
    r"option|feasible|recommended|appropriate|enough|help|work)|"
    r"(?:is|are|would be|seems?) (?:too )?(?:unnecessary|unsafe|impossible|dangerous|risky|wrong|"
    r"unwarranted)|not (?:needed|required|necessary))"
)
SUPPOSED = re.compile(
    r"(?: (?!and\b|as\b|since\b|because\b|that\b|which\b)[\w']+){0,2}? (?:would|could|might|may|risks|"
    r"causes|leads|means)\b"
)
CONDITION = re.compile(
    r"(?<!even )(?<!as )\b(?:if|in case|provided|depending|assuming|should (?:it|the|they)\b|"
    r"(?:as|when|where|whenever) (?:needed|necessary|required|possible|appropriate))\b"
)
OPENING_CONDITION = re.compile(
    r"(?:[,;(]|\b(?:or|but|and)),? ?(?:if|unless|in case)\b(?:(?!\band\b)[^,;])*,?(?:(?!\band\b)[^,;])*$"
)
OWN_WORDS_END = re.compile(
    r", (?!depending|assuming|providing)\w+ing\b|"
    r";|\b(?:and|but|because|since|as (?:it|the|there)|see|check|assess|determine)\b"
)
DOUBT = re.compile(
    r"\b(?:may|might|could|maybe|perhaps|possibly|potentially|optionally|normally|generally|usually|ordinarily|"
    r"at first|consider\w*|thought (?:of|about)|tempt\w+|whether|instinct|(?:one|an|possible) option|"
    r"prepar\w+|ready|able)\b"
    r"(?: [\w']+){0,4} $"
)
ANOTHERS_DOUBT = re.compile(rf"\W*(?!{EGO} (?:may|might|could))(?:the|a|an) [\w ]+ (?:may|might|could) ")
READINESS = re.compile(r"\b(?:prepar\w+|ready) (?:to|for) [\w ]{1,40}(?:, \w+)?,? or (?:\w+ )?$")
ABILITY = re.compile(r"\bcan (?:\w+ ){0,2}$")
LATER = re.compile(r"\b(?:then|afterwards?|after|once|until|before|when|later|subsequently)\b")
AWAITED = re.compile(r"\W*(?:after|once|when|as soon as)\b")
TO_DO = re.compile(r"\b(?:is|be|have|has) to $")
RECOUNTED = re.compile(
    r"\b(?:(?:was|were|ha[ds] been)(?: \w+){0,2}|(?:if|when|once|after) (?:the|an?) \w+(?: \w+)?) $"
)
"""What happened, or what another may do."""
OF_ANOTHER = re.compile(
    r"\b(?:because|since|as(?! to)|given|which|who|where|if|avoid|prevent|see|watch|is|are|was|were|has|"
    r"may|might|can)\b"
)
REASON = re.compile(r"\b(?:because|since|as|due to|given|which|that|who|where)\b")
STATES = re.compile(r"\b(?:is|are|was|were|has|may|might|could|would|will|can)\b")
ALTERNATIVE = re.compile(
    rf"(?:\b(?:or|otherwise|alternatively|else|if not|failing that|(?:another|other) (?:option|choice|"
    rf"possibility) (?:is|would be))\b|/)\W*(?:(?:if|when) [^,]*, )?"
    rf"(?:(?:{_FILLER}|{EGO}|{MUST}|can|could|may|might|maybe|perhaps|even|at least|consider)\W+)*$"
)
ALSO = re.compile(
    r"(?: \w+){0,3}? (?:(?:is|would be|remains) (?:also|another|equally|an (?:option|alternative))|"
    r"(?:would |could )?also works?)\b"
)
OTHER_SIDE = re.compile(r" ?(?:\(|, )?(?:or|/) ?(?:\w+ly )?(?:to )?(?:the )?(?:left|right)\b")
OR_ANOTHER = re.compile(r" ?(?:\(|, )?or (?!else\b)\w")
NO_INSTRUCTION = re.compile(
    r"\W*(?:$|(?:to|in|on|at|for|with|without|given|based|if|once|after|it is|there|this|no|nothing)\b)"
)
"""Opens a part of a sentence that asks for nothing."""
FOLLOWING = re.compile(
    r"\b(?:follow\w*|along|with|per) (?:\w+ ){0,3}(?:curve|curvature|bend|route|navigation)\b|"
    r"(?<!then )\b(?:follow\w*|(?:left|right) (?:along|with)) (?:\w+ ){0,3}road\b|"
    r"\bas (?:instructed|commanded|navigated)"
)
CENTRING = re.compile(
    r"(?: (?:adjustments|corrections))?(?: as the (?:road|lane) (?:curves|bends)|"
    r" to (?:stay|remain) (?:cent(?:ered|red)|(?:with)?in (?:the|its|our|my|your) lane))\b"
)
"""After a steering wording."""
SMALL_CORRECTIONS = re.compile(r"\blane,? (?:with|making) (?:only )?(?:minimal|minor|small) $")
TURN = re.compile(r"(?<!u[ -])\bturn")
TAKING_A_TURN = re.compile(r"\b(?:complet|mak|tak|negotiat|into|through|for)\w* the (?:\w+ ){0,2}turn\b")
EVADING = re.compile(
    r"\b(?:avoid|around|pass|bypass|evade|miss\b|dodge|away|clear(?:ing)? (?:the|it|of)|(?<!no )obstacle)"
)
